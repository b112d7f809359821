package e2b

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/recipe"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// defaultImage is what the SDKs start from unless told otherwise. Here, as for a sandbox, that is the machine's programs.
const defaultImage = "e2bdev/base"

type newBuild struct {
	Name          string   `json:"name"`
	Alias         string   `json:"alias"`
	Tags          []string `json:"tags"`
	CPUCount      float64  `json:"cpuCount"`
	MemoryMB      int64    `json:"memoryMB"`
	MinFreeDiskMB int64    `json:"minFreeDiskMb"`
}

type buildPlan struct {
	FromImage    string `json:"fromImage"`
	FromTemplate string `json:"fromTemplate"`
	Registry     struct {
		Type               string `json:"type"`
		Username           string `json:"username"`
		Password           string `json:"password"`
		ServiceAccountJSON string `json:"serviceAccountJson"`
	} `json:"fromImageRegistry"`
	Steps    []buildStep `json:"steps"`
	StartCmd string      `json:"startCmd"`
	ReadyCmd string      `json:"readyCmd"`
	Force    bool        `json:"force"`
}

type buildStep struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	FilesHash string   `json:"filesHash"`
	Force     bool     `json:"force"`
}

type logEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Level     string    `json:"level"`
	Message   string    `json:"message"`
}

func (d *door) buildRoutes() {
	d.route("POST /v3/templates", func(c call) (reply, error) {
		body, err := decode[newBuild](c)
		if err != nil {
			return reply{}, err
		}
		limits := store.Limits{CPUs: body.CPUCount, MemoryMB: body.MemoryMB}
		if body.MinFreeDiskMB > lifecycle.DefaultDiskMB {
			limits.DiskMB = body.MinFreeDiskMB
		}
		build, err := d.Templates.Reserve(c, c.caller, cmp.Or(body.Name, body.Alias), body.Tags, limits)
		names := []string{build.Name}
		return reply{http.StatusAccepted, map[string]any{
			"templateID": build.Name, "buildID": build.ID, "public": false, "names": names, "aliases": names, "tags": build.Tags,
		}}, err
	})
	d.route("POST /v2/templates/{template}/builds/{build}", func(c call) (reply, error) {
		plan, err := decode[buildPlan](c)
		r, planErr := plan.recipe()
		if err = cmp.Or(err, planErr); err == nil {
			_, err = d.Templates.Begin(c, c.caller, c.request.PathValue("build"), r)
		}
		return reply{status: http.StatusAccepted}, err
	})
	d.route("GET /templates/{template}/builds/{build}/status", d.buildStatus)
	d.route("GET /templates/{template}/files/{hash}", func(c call) (reply, error) {
		ticket, present, err := d.Templates.Ticket(c, c.caller, c.request.PathValue("hash"))
		link := url.URL{Scheme: "http", Host: c.request.Host, Path: c.request.URL.Path, RawQuery: url.Values{"ticket": {ticket}}.Encode()}
		if c.request.TLS != nil || c.request.Header.Get("X-Forwarded-Proto") == "https" {
			link.Scheme = "https"
		}
		return reply{http.StatusCreated, map[string]any{"present": present, "url": link.String()}}, err
	})
	// The SDKs send no key with the files.
	d.api.HandleFunc("PUT /templates/{template}/files/{hash}", func(w http.ResponseWriter, r *http.Request) {
		err := d.Templates.UploadWith(r.Context(), r.URL.Query().Get("ticket"), r.PathValue("hash"), r.Body)
		d.answer(w, reply{status: http.StatusOK}, err)
	})
}

func (d *door) buildStatus(c call) (reply, error) {
	offset, _ := strconv.ParseInt(c.request.URL.Query().Get("logsOffset"), 10, 64) // it is then the start
	build, lines, err := d.Templates.Progress(c, c.caller, c.request.PathValue("build"), offset)
	status := map[string]any{
		"templateID": build.Name, "buildID": build.ID, "status": build.State,
		"logs":       convert(lines, func(line store.BuildLine) string { return line.Text }),
		"logEntries": convert(lines, func(line store.BuildLine) logEntry { return logEntry{line.Time, "info", line.Text} }),
	}
	if build.State == store.BuildFailed {
		// The SDKs keep a stack trace for the origin, for each step and for the start command, in that order.
		status["status"], status["reason"] = "error", map[string]string{"message": build.Failure, "step": strconv.Itoa(build.Step)}
	}
	return reply{http.StatusOK, status}, err
}

// recipe is read back, so that this door takes nothing that the other would refuse.
func (p buildPlan) recipe() (recipe.Recipe, error) {
	r := recipe.Recipe{Version: 1, Image: p.FromImage, Template: p.FromTemplate, Shell: "bash", Start: p.StartCmd, Ready: p.ReadyCmd, Force: p.Force}
	if r.Image == defaultImage && p.Registry.Type == "" {
		r.Image, r.Template = "", lifecycle.BaseTemplate
	}
	if r.Image != "" || r.Template == lifecycle.BaseTemplate {
		r.User = layout.UserName
	}
	if r.Start == "" && r.Ready != "" {
		r.Start = "true"
	}
	switch login := p.Registry; login.Type {
	case "", "registry":
		r.Registry = recipe.Login{Username: login.Username, Password: login.Password}
	case "gcp":
		r.Registry = recipe.Login{Username: "_json_key", Password: login.ServiceAccountJSON}
	default:
		return r, unsupported("this kind of registry login", "give a username and a password, such as AWS and what aws ecr get-login-password prints")
	}
	for _, step := range p.Steps {
		converted, err := step.convert()
		if err != nil {
			return r, err
		}
		r.Steps = append(r.Steps, converted)
	}
	encoded, _ := json.Marshal(r) // it is plain values
	return recipe.Parse(encoded)
}

func (s buildStep) convert() (recipe.Step, error) {
	step, args := recipe.Step{Force: s.Force}, slices.Concat(s.Args, make([]string, 4))
	switch s.Type {
	case "RUN":
		step.Run, step.User = args[0], args[1]
	case "COPY":
		step.Copy, step.To, step.User, step.Mode, step.Files = args[0], args[1], args[2], args[3], s.FilesHash
	case "WORKDIR":
		step.Workdir = args[0]
	case "USER":
		step.User = args[0]
	case "ENV":
		step.Env = map[string]string{}
		for i := 0; i < len(s.Args); i += 2 {
			step.Env[args[i]] = args[i+1]
		}
	default:
		return step, fault.New(fault.Invalid, "Writ does not support build steps of the type %.40q", s.Type)
	}
	if args[0] == "" {
		return step, fault.New(fault.Invalid, "a %s step needs an argument", s.Type)
	}
	return step, nil
}
