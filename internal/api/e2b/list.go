package e2b

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
)

type listed struct {
	identified
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	State        string            `json:"state"`
	CPUCount     int               `json:"cpuCount"`
	MemoryMB     int64             `json:"memoryMB"`
	DiskSizeMB   int64             `json:"diskSizeMB"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	VolumeMounts []volumeMount     `json:"volumeMounts"`
	// The Python SDK needs these two, which are null since no retention can be set.
	PausedRetentionSeconds *int64     `json:"pausedRetentionSeconds"`
	ExpiresAt              *time.Time `json:"expiresAt"`
}

type detail struct {
	listed
	AllowInternetAccess *bool          `json:"allowInternetAccess,omitempty"`
	Network             network        `json:"network"`
	Lifecycle           map[string]any `json:"lifecycle"`
}

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"`
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

func (d *door) listRoutes() {
	d.route("GET /sandboxes", d.list)
	d.route("GET /v2/sandboxes", d.list)
	d.route("GET /sandboxes/{id}/metrics", d.metrics)
	d.route("GET /sandboxes/{id}", func(c call) (reply, error) {
		sandbox, err := d.find(c)
		remembered, onTimeout := keptOf(sandbox), map[bool]string{false: "kill", true: "pause"}[sandbox.Settings.PauseOnTimeout]
		life := map[string]any{"onTimeout": onTimeout, "autoResume": sandbox.ResumeOnDemand}
		return reply{http.StatusOK, detail{d.describe(sandbox), remembered.AllowInternetAccess, remembered.Network, life}}, err
	})
}

func (d *door) describe(s store.Sandbox) listed {
	state := "running"
	if s.State == store.Paused {
		state = "paused"
	}
	return listed{
		identified: d.identify(s), StartedAt: s.CreatedAt, EndAt: cmp.Or(s.TimeoutAt, s.ExpiresAt), State: state,
		CPUCount: int(math.Ceil(s.Limits.CPUs)), MemoryMB: s.Limits.MemoryMB, DiskSizeMB: s.Limits.DiskMB, Metadata: s.Settings.Metadata,
		VolumeMounts: convert(s.Settings.Volumes, func(m store.Mount) volumeMount { return volumeMount{m.Name, m.Path} }),
	}
}

func (d *door) list(c call) (reply, error) {
	query := c.request.URL.Query()
	wanted, err := filterOf(query)
	if err != nil {
		return reply{}, fault.New(fault.Invalid, "the filter cannot be read: %v", err)
	}
	live, err := d.Sandboxes.Live(c, c.caller)
	if err != nil {
		return reply{}, err
	}
	live = slices.DeleteFunc(live, func(s store.Sandbox) bool { return router.RequireLive(s) != nil })
	found := slices.DeleteFunc(convert(live, d.describe), func(s listed) bool { return !wanted(s) })
	if query.Get("order") != "asc" {
		slices.Reverse(found)
	}
	found, err = paginate(c, found, func(s listed) string { return s.SandboxID })
	return reply{http.StatusOK, found}, err
}

func filterOf(query url.Values) (func(listed) bool, error) {
	var after time.Time
	pairs, err := url.ParseQuery(query.Get("metadata"))
	if err == nil && query.Has("startedAfter") {
		after, err = time.Parse(time.RFC3339, query.Get("startedAfter"))
	}
	// The SDKs escape each key and value once more.
	metadata := map[string]string{}
	for escaped := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		metadata[key], err = value, errors.Join(err, keyErr, valueErr)
	}
	states, template := strings.Join(query["state"], ","), query.Get("template")
	return func(s listed) bool {
		for key, value := range metadata {
			if has, found := s.Metadata[key]; !found || has != value {
				return false
			}
		}
		return (states == "" || slices.Contains(strings.Split(states, ","), s.State)) && (template == "" || template == s.TemplateID) && !s.StartedAt.Before(after)
	}, err
}

// metrics has one sample, of the present, since no history is kept.
func (d *door) metrics(c call) (reply, error) {
	const slack = 5
	sandbox, err := d.find(c)
	now, query := time.Now(), c.request.URL.Query()
	start, startErr := strconv.ParseInt(cmp.Or(query.Get("start"), "0"), 10, 64)
	end, endErr := strconv.ParseInt(cmp.Or(query.Get("end"), fmt.Sprint(now.Unix())), 10, 64)
	if startErr != nil || endErr != nil {
		err = fault.New(fault.Invalid, "start and end are seconds since 1970")
	}
	if err != nil || sandbox.State == store.Paused || start > now.Unix() || end < now.Unix()-slack {
		return reply{http.StatusOK, []metric{}}, err
	}
	usage, err := d.Commands.Measure(c, c.caller, sandbox.ID())
	limits, share := sandbox.Limits, 0.0
	if usage.GetCpus() > 0 {
		share = min(usage.GetCpus()/limits.CPUs, 1)
	}
	return reply{http.StatusOK, []metric{{
		Timestamp: now.UTC(), TimestampUnix: now.Unix(), CPUCount: int(math.Ceil(limits.CPUs)), CPUUsedPct: 100 * share,
		MemUsed: usage.GetMemoryBytes(), MemTotal: limits.MemoryMB << 20, MemCache: usage.GetCacheBytes(),
		DiskUsed: usage.GetDiskBytes(), DiskTotal: limits.DiskMB << 20,
	}}}, err
}
