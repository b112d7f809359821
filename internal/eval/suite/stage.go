package suite

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Where a sandbox has the files of a set-up and of a check.
const (
	WorkDir  = "/work"
	CheckDir = "/mnt/check"
)

const defaultStageTimeout = 2 * time.Minute

// Stage is a task's set-up or its check. Each has a run of its own.
type Stage struct {
	Argv []string
	// Files is a directory of this machine, or empty.
	Files        string `json:"-"`
	Digest       string
	Capabilities []capability.Capability
	Upstreams    map[string]policy.Upstream
	Timeout      time.Duration
	// TrustSystem lets a check run on system files that the agent may have changed.
	TrustSystem bool
	// ErrorStatus, unless it is zero, is how a check says that it could not tell.
	ErrorStatus int
}

var stageFields = []string{"run", "files", "capabilities", "upstreams", "timeout"}

func (r reader) setup(n *document.Node) Stage {
	stage := r.stage(n, stageFields)
	if stage.Argv == nil && stage.Files == "" {
		n.Failf("needs run, files or both")
	}
	return stage
}

func (r reader) check(n *document.Node) Stage {
	stage := r.stage(n, slices.Concat(stageFields, []string{"trust_system", "error_status"}))
	if n.IsMapping() {
		n.Get("run").Required()
		if stage.TrustSystem, stage.ErrorStatus = n.Get("trust_system").Bool(), n.Get("error_status").Count(); stage.ErrorStatus > 255 {
			n.Get("error_status").Failf("an exit status is at most 255")
		}
	}
	if stage.Files != "" {
		stage.Capabilities = append(stage.Capabilities, capability.Capability{Type: capability.FS, Mount: CheckDir, Mode: capability.Read})
	}
	return stage
}

func (r reader) stage(n *document.Node, fields []string) Stage {
	stage := Stage{Timeout: defaultStageTimeout, Capabilities: []capability.Capability{{Type: capability.FS, Mount: WorkDir, Mode: capability.Write}}}
	if !n.IsMapping() {
		stage.Argv = decodeCommand(n)
		return stage
	}
	n.OnlyFields(fields)
	stage.Argv, stage.Upstreams = decodeCommand(n.Get("run")), policy.DecodeUpstreams(n.Get("upstreams"))
	stage.Timeout = cmp.Or(policy.DecodeDuration(n.Get("timeout")), stage.Timeout)
	if capabilities := n.Get("capabilities"); capabilities.Given() {
		stage.Capabilities = policy.DecodeCapabilities(capabilities)
	}
	if files := n.Get("files"); files.Name() != "" {
		stage.Files = r.path(files.Name())
		if info, err := os.Stat(stage.Files); err != nil || !info.IsDir() {
			files.Failf("there is no directory %s", stage.Files)
		} else {
			stage.Digest = r.digest(files, stage.Files)
		}
	}
	return stage
}

// Holds reports whether a path of this machine is among the stage's files.
func (s Stage) Holds(path string) bool {
	relative, err := filepath.Rel(s.Files, path)
	return s.Files != "" && err == nil && filepath.IsLocal(relative)
}

// Inputs returns the data directories in which a check can see what the agent left.
func (s Stage) Inputs() []string {
	return slices.DeleteFunc(capability.DataDirectories(), func(dir string) bool {
		return !slices.ContainsFunc(s.Capabilities, func(c capability.Capability) bool {
			return c.Type == capability.FS && c.Mount != CheckDir && (c.Mount == "/" || strings.HasPrefix(c.Mount+"/", dir+"/"))
		})
	})
}

// Policy returns the stage's own. It has the agent's upstreams for the hosts that the stage reaches and does not define,
// and all files and root, with which the harness puts files in place.
func (s Stage) Policy(agents policy.Policy) policy.Policy {
	own := policy.Policy{
		Version: 1, Budget: policy.Budget{MaxTTL: policy.Duration(24 * time.Hour)}, Upstreams: map[string]policy.Upstream{},
		Scope: policy.Entries(slices.Concat(s.Capabilities, []capability.Capability{{Type: capability.FS, Mount: "/", Mode: capability.Write}, {Type: capability.Root}})),
	}
	reach := capability.Authority{Allow: s.Capabilities}.WithBrowsing().Allow
	for host, upstream := range agents.Upstreams {
		if slices.ContainsFunc(reach, func(c capability.Capability) bool { return c.Type.IsTraffic() && capability.MatchHost(c.Host, host) }) {
			own.Upstreams[host] = upstream
		}
	}
	maps.Copy(own.Upstreams, s.Upstreams)
	return own
}

func (r reader) path(given string) string {
	if filepath.IsAbs(given) {
		return filepath.Clean(given)
	}
	return filepath.Join(r.dir, given)
}

// digest covers the names and contents of a file, or of a directory's files, so that a change is noticed on resuming.
func (r reader) digest(n *document.Node, root string) string {
	if r.digests[root] != "" {
		return r.digests[root]
	}
	sum := sha256.New()
	resolved, err := filepath.EvalSymlinks(root)
	if err == nil {
		err = filepath.WalkDir(resolved, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			if !entry.Type().IsRegular() {
				return fmt.Errorf("%s is neither a file nor a directory", name)
			}
			file, err := os.Open(name)
			if err != nil {
				return err
			}
			defer file.Close()
			size, err := io.Copy(sum, file)
			_, _ = fmt.Fprintf(sum, "%q %d\n", strings.TrimPrefix(name, resolved), size) // a hash takes every write
			return err
		})
	}
	if err != nil {
		n.Failf("%v", err)
	}
	r.digests[root] = fmt.Sprintf("%x", sum.Sum(nil))
	return r.digests[root]
}
