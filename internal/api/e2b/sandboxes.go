package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/catalog"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	defaultTimeout     = 300 * time.Second
	defaultForkTimeout = 15 * time.Second
	maxMetadata        = 64 << 10
)

type newSandbox struct {
	TemplateID          string            `json:"templateID"`
	Timeout             *int64            `json:"timeout"`
	Metadata            map[string]string `json:"metadata"`
	EnvVars             map[string]string `json:"envVars"`
	AllowInternetAccess *bool             `json:"allow_internet_access"`
	Network             network           `json:"network"`
	AutoPause           bool              `json:"autoPause"`
	AutoPauseMemory     *bool             `json:"autoPauseMemory"`
	AutoResume          struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	VolumeMounts []volumeMount `json:"volumeMounts"`
	IAM          struct {
		Tokens map[string]json.RawMessage `json:"tokens"`
	} `json:"iam"`
	PausedRetentionSeconds *int64 `json:"pausedRetentionSeconds"`
}

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// kept is what this door remembers of a sandbox only to show it again.
type kept struct {
	Template            string  `json:"template"`
	Network             network `json:"network"`
	AllowInternetAccess *bool   `json:"allow_internet_access,omitempty"`
	// Idempotency is a hash of the caller and the key that it was made under, and Request of what was asked.
	Idempotency string `json:"idempotency,omitempty"`
	Request     []byte `json:"request,omitempty"`
}

func keptOf(sandbox store.Sandbox) (k kept) {
	_ = json.Unmarshal(sandbox.Settings.E2B, &k) // one from another door has none
	k.Template = cmp.Or(k.Template, sandbox.Template)
	return k
}

type identified struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
	Domain      string `json:"domain"`
}

type connection struct {
	identified
	EnvdAccessToken    string `json:"envdAccessToken"`
	TrafficAccessToken string `json:"trafficAccessToken"`
}

func (d *door) identify(s store.Sandbox) identified {
	template := keptOf(s).Template
	return identified{s.ID(), template, template, s.Run, envdVersion, d.portsURL.Domain()}
}

func (d *door) connectionTo(c call, s store.Sandbox) connection {
	return connection{d.identify(s), d.Tokens.For(c.caller.APIKey, s.ID(), access.ForCommands), d.Tokens.For(c.caller.APIKey, s.ID(), access.ForPorts)}
}

func (d *door) sandboxRoutes() {
	for _, version := range []string{"", "/v2"} {
		d.route("POST "+version+"/sandboxes", d.create)
		d.route("POST "+version+"/sandboxes/{id}/connect", d.connect)
	}
	d.route("POST /sandboxes/{id}/pause", d.pause)
	d.route("POST /sandboxes/{id}/fork", d.fork)
	d.route("DELETE /sandboxes/{id}", func(c call) (reply, error) {
		sandbox, err := d.find(c)
		if err != nil {
			return reply{}, err
		}
		return noContent, d.Sandboxes.Delete(c, c.caller, sandbox.ID())
	})
	d.route("POST /sandboxes/{id}/timeout", func(c call) (reply, error) {
		_, timeout, err := decodeChange(c, defaultTimeout)
		if err == nil {
			_, err = d.Sandboxes.SetTimeout(c, c.caller, c.request.PathValue("id"), timeout, false)
		}
		return noContent, err
	})
}

// find knows no sandbox that has ended.
func (d *door) find(c call) (store.Sandbox, error) {
	sandbox, err := d.Sandboxes.Find(c, c.caller, c.request.PathValue("id"))
	if err != nil {
		return sandbox, err
	}
	return sandbox, router.RequireLive(sandbox)
}

func timeoutOf(seconds *int64, fallback time.Duration) (time.Duration, error) {
	if seconds == nil {
		return fallback, nil
	}
	if *seconds < 0 || *seconds > int64(lifecycle.MaxAgentLifetime.Seconds()) {
		return 0, fault.New(fault.Invalid, "timeout must be from 0 to %.0f seconds", lifecycle.MaxAgentLifetime.Seconds())
	}
	return max(time.Duration(*seconds)*time.Second, time.Millisecond), nil
}

// change is the body of every call on a sandbox's life.
type change struct {
	Timeout *int64 `json:"timeout"`
	Memory  *bool  `json:"memory"`
	Count   *int   `json:"count"`
	Name    string `json:"name"`
}

func isFalse(flag *bool) bool { return flag != nil && !*flag }

func decodeChange(c call, fallback time.Duration) (change, time.Duration, error) {
	body, err := decode[change](c)
	timeout, timeoutErr := timeoutOf(body.Timeout, fallback)
	return body, timeout, cmp.Or(err, timeoutErr)
}

func (d *door) create(c call) (reply, error) {
	body, err := decode[newSandbox](c)
	if err != nil {
		return reply{}, err
	}
	remembered := kept{Template: cmp.Or(body.TemplateID, lifecycle.BaseTemplate), Network: body.Network.shown(), AllowInternetAccess: body.AllowInternetAccess}
	if key := c.request.Header.Get("Idempotency-Key"); key != "" {
		key = d.Catalog.Master.Tag("idempotency " + c.caller.ID + " " + key)
		remembered.Idempotency = key
		if _, busy := d.creating.LoadOrStore(key, nil); busy {
			return reply{}, fault.New(fault.Conflict, "a call with this Idempotency-Key is still running")
		}
		defer d.creating.Delete(key)
		asked, _ := json.Marshal(body) // it has just been read from JSON
		remembered.Request = []byte(d.Catalog.Master.Tag("request " + string(asked)))
		if earlier, err := d.createdBefore(c, remembered); err != nil || earlier.ID() != "" {
			return reply{http.StatusCreated, d.connectionTo(c, earlier)}, err
		}
	}
	request, err := d.requestFor(c, body, remembered)
	if err != nil {
		return reply{}, err
	}
	sandbox, err := d.Sandboxes.Create(c, c.caller, request)
	return reply{http.StatusCreated, d.connectionTo(c, sandbox)}, err
}

func (d *door) createdBefore(c call, asked kept) (store.Sandbox, error) {
	live, err := d.Sandboxes.Live(c, c.caller)
	for _, sandbox := range live {
		if earlier := keptOf(sandbox); earlier.Idempotency == asked.Idempotency {
			if !bytes.Equal(earlier.Request, asked.Request) {
				return sandbox, fault.New(fault.Conflict, "this Idempotency-Key was used with other parameters")
			}
			return sandbox, c.caller.Require("use a sandbox", access.Admin, access.Agent, access.RunKey)
		}
	}
	return store.Sandbox{}, err
}

func (d *door) requestFor(c call, body newSandbox, remembered kept) (request lifecycle.Request, err error) {
	request = lifecycle.Request{LifetimeSeconds: int64(lifecycle.MaxAgentLifetime.Seconds()), ResumeOnDemand: body.AutoResume.Enabled}
	settings := &request.Settings
	settings.Metadata, settings.PauseOnTimeout, settings.FilesOnTimeout = body.Metadata, body.AutoPause, isFalse(body.AutoPauseMemory)
	settings.Ingress = store.Ingress{Public: !isFalse(body.Network.AllowPublicTraffic), Host: body.Network.MaskRequestHost, TLSPorts: body.Network.HTTPSPorts}
	hidden := catalog.Hidden{Env: body.EnvVars}
	switch metadata, _ := json.Marshal(body.Metadata); {
	case len(body.IAM.Tokens) > 0:
		return request, unsupported("iam tokens", "a policy's upstreams can mint tokens instead")
	case body.PausedRetentionSeconds != nil:
		return request, unsupported("paused retention", "a paused sandbox is kept for 30 days")
	case len(metadata) > maxMetadata:
		return request, fault.New(fault.TooLarge, "metadata is limited to %d KiB", maxMetadata>>10)
	case !httpguts.ValidHostHeader(strings.ReplaceAll(settings.Ingress.Host, "${PORT}", "1")):
		return request, fault.New(fault.Invalid, "maskRequestHost is not a host")
	}
	if request.Timeout, err = timeoutOf(body.Timeout, defaultTimeout); err != nil {
		return request, err
	}
	if settings.Egress, hidden.Headers, err = body.Network.read(body.AllowInternetAccess); err != nil {
		return request, err
	}
	mounts := convert(body.VolumeMounts, func(m volumeMount) store.Mount { return store.Mount{Name: m.Name, Path: m.Path} })
	if settings.Volumes, err = d.Volumes.Mounts(c, c.caller, mounts); err != nil {
		return request, err
	}
	if err := cmp.Or(commands.CheckEnv(hidden.Env), d.startFrom(c, remembered.Template, &request, &hidden)); err != nil {
		return request, err
	}
	if settings.E2B, err = json.Marshal(remembered); err == nil {
		settings.Hidden, err = d.Catalog.Hide(c.caller.Tenant, hidden)
	}
	return request, err
}

func (d *door) connect(c call) (reply, error) {
	body, timeout, err := decodeChange(c, defaultTimeout)
	if err != nil {
		return reply{}, err
	}
	sandbox, err := d.find(c)
	status := http.StatusOK
	if err == nil && sandbox.State != store.Running {
		status = http.StatusCreated
		_, err = d.Sandboxes.ResumeFor(c, c.caller, sandbox.ID(), timeout, isFalse(body.Memory) && sandbox.State == store.Paused)
	}
	if err == nil {
		sandbox, err = d.Sandboxes.SetTimeout(c, c.caller, sandbox.ID(), timeout, true)
	}
	return reply{status, d.connectionTo(c, sandbox)}, err
}

func (d *door) pause(c call) (reply, error) {
	body, err := decode[change](c)
	sandbox, findErr := d.find(c)
	switch err = cmp.Or(err, findErr); {
	case err != nil:
	case sandbox.State == store.Paused:
		err = fault.New(fault.Conflict, "the sandbox is paused already")
	case isFalse(body.Memory):
		_, err = d.Sandboxes.PauseFiles(c, c.caller, sandbox.ID())
	default:
		_, err = d.Sandboxes.Pause(c, c.caller, sandbox.ID())
	}
	return noContent, err
}

func (d *door) fork(c call) (reply, error) {
	body, timeout, err := decodeChange(c, defaultForkTimeout)
	if err != nil {
		return reply{}, err
	}
	forks, err := d.Sandboxes.ForkMany(c, c.caller, c.request.PathValue("id"), "", *cmp.Or(body.Count, new(1)), timeout)
	return reply{http.StatusCreated, convert(forks, func(fork lifecycle.Forked) map[string]any {
		if fork.Err != nil {
			p, _ := d.explain(fork.Err)
			return map[string]any{"error": p}
		}
		return map[string]any{"sandbox": d.connectionTo(c, fork.Sandbox)}
	})}, err
}
