// Package recipe is the document that says how to build a template.
package recipe

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/identity"
)

// MaxBytes bounds a recipe.
const MaxBytes = 256 << 10

const maxSteps = 200

// Recipe starts from one of Image, Archive and Template.
type Recipe struct {
	Version  int    `json:"version"`
	Image    string `json:"image,omitempty"`
	Archive  string `json:"archive,omitempty"`
	Template string `json:"template,omitempty"`
	Registry Login  `json:"registry,omitzero"`
	Policy   string `json:"policy,omitempty"`
	Limits   Limits `json:"limits,omitzero"`
	// Substrate, unless it is empty, is the only one that the build and the template's sandboxes run under.
	Substrate string `json:"substrate,omitempty"`
	// User replaces the one that the build starts with, and Shell /bin/sh.
	User  string `json:"user,omitempty"`
	Shell string `json:"shell,omitempty"`
	Steps []Step `json:"steps,omitempty"`
	Start string `json:"start,omitempty"`
	Ready string `json:"ready,omitempty"`
	Force bool   `json:"force,omitempty"`
}

// Login is for the image's registry.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// Limits are the build's, and those of the template's sandboxes unless they ask for others.
type Limits struct {
	CPUs      float64 `json:"cpus,omitempty"`
	MemoryMB  int64   `json:"memory_mb,omitempty"`
	Processes int64   `json:"processes,omitempty"`
	DiskMB    int64   `json:"disk_mb,omitempty"`
}

// Step has one of Run, Copy, Env and Workdir, or else User alone.
type Step struct {
	Run  string `json:"run,omitempty"`
	Copy string `json:"copy,omitempty"`
	To   string `json:"to,omitempty"`
	// Files names the upload that Copy is a path of.
	Files   string            `json:"files,omitempty"`
	Mode    string            `json:"mode,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Workdir string            `json:"workdir,omitempty"`
	User    string            `json:"user,omitempty"`
	Force   bool              `json:"force,omitempty"`
}

// Parse reads YAML or JSON.
func Parse(data []byte) (Recipe, error) { return document.Read(data, MaxBytes, decode) }

func decode(n *document.Node) Recipe {
	n.Required().OnlyFields([]string{"version", "image", "archive", "template", "registry", "policy", "limits", "substrate", "user", "shell", "steps", "start", "ready", "force"})
	login, limits := n.Get("registry"), n.Get("limits")
	login.OnlyFields([]string{"username", "password"})
	limits.OnlyFields([]string{"cpus", "memory_mb", "processes", "disk_mb"})
	r := Recipe{
		Version: n.Get("version").Required().Count(), Image: text(n, "image"), Archive: text(n, "archive"), Template: text(n, "template"),
		Registry: Login{login.Get("username").Text(), login.Get("password").Text()}, Substrate: strings.ToLower(text(n, "substrate")), Policy: text(n, "policy"),
		User: text(n, "user"), Shell: text(n, "shell"), Start: text(n, "start"), Ready: text(n, "ready"), Force: n.Get("force").Bool(),
		Limits: Limits{
			limits.Get("cpus").Number(math.MaxInt32), int64(limits.Get("memory_mb").Count()),
			int64(limits.Get("processes").Count()), int64(limits.Get("disk_mb").Count()),
		},
	}
	if err := identity.CheckSubstrate(r.Substrate); r.Substrate != "" && err != nil {
		n.Get("substrate").Failf("%v", err)
	}
	switch {
	case r.Version != 1:
		n.Get("version").Failf("this Writ knows only version 1")
	case len(given(n, "image", "archive", "template")) != 1:
		n.Failf("name one of image, archive and template to start from")
	case login.Given() && r.Image == "":
		login.Failf("is for an image")
	case r.Ready != "" && r.Start == "":
		n.Get("ready").Failf("needs a start command")
	}
	for _, step := range n.Get("steps").Items(maxSteps) {
		r.Steps = append(r.Steps, decodeStep(step.Required()))
	}
	return r
}

var (
	octal       = regexp.MustCompile(`^0?[0-7]{3,4}$`)
	otherFields = map[string][]string{"run": {"user"}, "copy": {"to", "files", "mode", "user"}}
)

func decodeStep(n *document.Node) Step {
	kinds := given(n, "run", "copy", "env", "workdir", "user")
	if len(kinds) == 0 {
		n.Failf("a step has one of run, copy, env, workdir and user")
		return Step{}
	}
	n.OnlyFields(slices.Concat(kinds[:1], otherFields[kinds[0]], []string{"force"}))
	step := Step{
		Run: text(n, "run"), Copy: text(n, "copy"), To: text(n, "to"), Files: text(n, "files"), Mode: text(n, "mode"),
		Workdir: text(n, "workdir"), User: text(n, "user"), Force: n.Get("force").Bool(),
	}
	if step.Copy != "" {
		n.Get("to").Required()
	}
	if step.Mode != "" && !octal.MatchString(step.Mode) {
		n.Get("mode").Failf("must be octal, such as 644")
	}
	if kinds[0] == "env" {
		step.Env = map[string]string{}
		for _, variable := range n.Get("env").Entries(document.MaxKeys) {
			if step.Env[variable.Key()] = variable.Required().Text(); variable.Key() == "" || strings.Contains(variable.Key(), "=") {
				variable.Failf("is not a variable's name")
			}
		}
		if len(step.Env) == 0 {
			n.Get("env").Failf("must set a variable")
		}
	}
	return step
}

func given(n *document.Node, fields ...string) []string {
	return slices.DeleteFunc(fields, func(field string) bool { return !n.Get(field).Given() })
}

func text(n *document.Node, field string) string {
	value := n.Get(field).Name()
	if strings.ContainsRune(value, 0) {
		n.Get(field).Failf("cannot hold a NUL")
	}
	return value
}
