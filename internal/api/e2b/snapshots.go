package e2b

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/catalog"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const defaultTag = ":" + lifecycle.DefaultTag

var snapshotName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,127}(:[A-Za-z0-9._-]{1,128})?$`)

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func describeSnapshot(s store.Snapshot) snapshotInfo {
	return snapshotInfo{s.ID, strings.Fields(s.Name)}
}

func isCalled(s store.Snapshot, name string) bool {
	return s.ID == name || (s.Name != "" && strings.TrimSuffix(s.Name, defaultTag) == strings.TrimSuffix(name, defaultTag))
}

func (d *door) snapshotRoutes() {
	d.route("POST /sandboxes/{id}/snapshots", func(c call) (reply, error) {
		body, err := decode[change](c)
		if err == nil && body.Name != "" && !snapshotName.MatchString(body.Name) {
			err = fault.New(fault.Invalid, "a snapshot's name is letters, digits and . _ / -, with a tag after a colon if wanted")
		}
		if err != nil {
			return reply{}, err
		}
		snapshot, err := d.Sandboxes.SnapshotAs(c, c.caller, c.request.PathValue("id"), body.Name, isFalse(body.Memory))
		return reply{http.StatusCreated, describeSnapshot(snapshot)}, err
	})
	d.route("GET /snapshots", func(c call) (reply, error) {
		sandbox, name := c.request.URL.Query().Get("sandboxID"), c.request.URL.Query().Get("name")
		found, err := d.snapshots(c, func(s store.Snapshot) bool {
			return (sandbox == "" || s.Sandbox == sandbox) && (name == "" || isCalled(s, name))
		})
		if err == nil {
			found, err = paginate(c, found, func(s store.Snapshot) string { return s.ID })
		}
		return reply{http.StatusOK, convert(found, describeSnapshot)}, err
	})
	d.route("DELETE /templates/{id}", func(c call) (reply, error) {
		found, err := d.snapshots(c, func(s store.Snapshot) bool { return isCalled(s, c.request.PathValue("id")) })
		if err == nil && len(found) == 0 {
			// Whoever may not delete templates hears that there is no such snapshot.
			if err = d.Templates.Delete(c, c.caller, c.request.PathValue("id")); fault.Is(err, fault.NotPermitted) || fault.Is(err, fault.NotFound) {
				err = fault.Unknown("snapshot, or template that this key may delete")
			}
		}
		for _, snapshot := range found {
			err = cmp.Or(err, d.Sandboxes.DeleteSnapshot(c, c.caller, snapshot.ID))
		}
		return noContent, err
	})
}

// snapshots lists the newest first.
func (d *door) snapshots(c call, wanted func(store.Snapshot) bool) ([]store.Snapshot, error) {
	all, err := d.Sandboxes.Snapshots(c, c.caller, "", store.Page{Limit: math.MaxInt32})
	return slices.DeleteFunc(all, func(s store.Snapshot) bool { return !wanted(s) }), err
}

// startFrom takes a template, or a snapshot that the caller has kept. Each sandbox has a run of its own, unless the key is a run's.
func (d *door) startFrom(c call, name string, request *lifecycle.Request, hidden *catalog.Hidden) error {
	bare := strings.TrimSuffix(name, defaultTag)
	found, err := d.Sandboxes.SnapshotsCalled(c, c.caller, bare, bare+defaultTag)
	// A name that an agent has given a snapshot must not stand in for a template, for another key.
	found = slices.DeleteFunc(found, func(s store.Snapshot) bool {
		return s.ID != name && (!isCalled(s, name) || s.StartedBy != c.caller.ID && s.Run != c.caller.Run)
	})
	if len(found) == 0 {
		request.Template = d.orBase(c, name)
		return err
	}
	if request.Snapshot, request.NewRun = found[0].ID, true; len(request.Settings.Volumes) == 0 {
		request.Settings.Volumes = found[0].Settings.Volumes
	}
	inherited, err := d.Catalog.Unhide(c.caller.Tenant, found[0].Settings.Hidden)
	env := map[string]string{}
	maps.Copy(env, inherited.Env)
	maps.Copy(env, hidden.Env)
	hidden.Env = env
	return err
}
