// Package suite reads the file that names an evaluation's policy, agents and tasks.
package suite

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Limits on a suite.
const (
	MaxBytes  = 4 << 20
	MaxTrials = 100_000 // of one task by one agent
	maxTasks  = 10_000
	maxAgents = 32
	maxItems  = 256
	maxText   = 64 << 10
)

const defaultAgentTimeout = 10 * time.Minute

// Suite is a checked suite file.
type Suite struct {
	Name string
	// Dir is absolute. Paths start from it, and agents run in it.
	Dir    string
	Policy Source
	Trials int
	Image  string
	Limits client.Limits
	// Approver names the key that answers escalations.
	Approver string
	// Secrets maps a secret to the variable that stands in for it where there is no server.
	Secrets map[string]string
	Agents  []Agent
	Tasks   []Task
}

// Task is one thing that every agent is asked to do.
type Task struct {
	Name, Prompt, Template string
	Timeout                time.Duration
	Approve                []Approval
	Setup                  *Stage
	Check                  Stage
}

// Approval is a person's yes to the escalations under one rule.
type Approval struct {
	Rule string
	// Within is nil if whatever the rule asks about is approved.
	Within []capability.Capability
}

// Load reads a suite, and the files that it names. An error starts with the file, the line and the field.
func Load(file string) (Suite, error) {
	text, err := readAtMost(file, MaxBytes)
	if err != nil {
		return Suite{}, err
	}
	absolute, err := filepath.Abs(file)
	if err != nil {
		return Suite{}, err
	}
	r := reader{file: absolute, dir: filepath.Dir(absolute), digests: map[string]string{}}
	s, err := document.Read(text, MaxBytes, r.suite)
	if err != nil {
		return Suite{}, fmt.Errorf("%s: %w", file, err)
	}
	return s, nil
}

// readAtMost reads a byte too many, so that the parser can say that the file is too large.
func readAtMost(name string, limit int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

type reader struct {
	file, dir string
	digests   map[string]string
}

// sharedFields are those of a task that the suite may give for all of them.
var sharedFields = []string{"timeout", "template", "approve", "setup", "check"}

func (r reader) suite(n *document.Node) Suite {
	if version := n.Required().Get("version"); version.Count() > 1 {
		version.Unsupported()
	}
	n.OnlyFields(slices.Concat([]string{"version", "name", "policy", "agents", "tasks", "trials", "image", "limits", "approver", "secrets"}, sharedFields))
	s := Suite{
		Name: cmp.Or(decodeName(n.Get("name")), strings.TrimSuffix(filepath.Base(r.file), filepath.Ext(r.file))),
		Dir:  r.dir, Trials: cmp.Or(n.Get("trials").Count(), 1), Image: n.Get("image").Name(), Limits: decodeLimits(n.Get("limits")),
		Approver: cmp.Or(decodeName(n.Get("approver")), "eval"), Secrets: map[string]string{},
	}
	var err error
	if s.Policy, err = LoadPolicy(r.dir, n.Get("policy").Required().Name()); err != nil {
		n.Get("policy").Failf("%v", err)
	}
	if s.Trials > MaxTrials {
		n.Get("trials").Failf("the limit is %d", MaxTrials)
	}
	if s.Approver == ledger.ByPolicy {
		n.Get("approver").Failf("in a ledger this name stands for a rule")
	}
	if strings.HasPrefix(s.Image, ".") {
		s.Image = r.path(s.Image)
	}
	for _, secret := range n.Get("secrets").Entries(maxItems) {
		s.Secrets[secret.Key()] = checkVariable(secret, secret.Required().Text())
	}
	agents, tasks := names{}, names{}
	for _, agent := range n.Get("agents").Required().Entries(maxAgents) {
		s.Agents = append(s.Agents, r.agent(agent, agents.add(agent, agent.Key())))
	}
	shared := r.task(n, Task{Timeout: defaultAgentTimeout})
	for _, item := range n.Get("tasks").Required().Items(maxTasks) {
		item.Required().OnlyFields(slices.Concat([]string{"name", "prompt"}, sharedFields))
		task := r.task(item, shared)
		task.Name, task.Prompt = tasks.add(item.Get("name"), item.Get("name").Required().Text()), decodeText(item.Get("prompt"))
		r.checkTask(item, task, s)
		s.Tasks = append(s.Tasks, task)
	}
	if len(s.Agents) == 0 {
		n.Get("agents").Failf("must name an agent")
	}
	if len(s.Tasks) == 0 {
		n.Get("tasks").Failf("must have a task")
	}
	return s
}

// task reads the shared fields. One that is given replaces the suite's, whole.
func (r reader) task(n *document.Node, task Task) Task {
	task.Timeout = cmp.Or(policy.DecodeDuration(n.Get("timeout")), task.Timeout)
	task.Template = cmp.Or(n.Get("template").Name(), task.Template)
	if approve := n.Get("approve"); approve.Given() {
		task.Approve = nil
		for _, item := range approve.Items(maxItems) {
			task.Approve = append(task.Approve, decodeApproval(item.Required()))
		}
	}
	if setup := n.Get("setup"); setup.Given() {
		task.Setup = new(r.setup(setup))
	}
	if check := n.Get("check"); check.Given() {
		task.Check = r.check(check)
	}
	return task
}

func (r reader) checkTask(n *document.Node, task Task, s Suite) {
	switch {
	case task.Check.Argv == nil:
		n.Get("check").Failf("is required, here or for the whole suite")
	case task.Template != "" && s.Image != "":
		n.Get("template").Failf("the suite has an image, so it can have no template")
	case task.Setup == nil:
	case task.Setup.Holds(r.file), task.Setup.Holds(task.Check.Files):
		n.Get("setup").Failf("its files include the suite or the check's files, which would show the agent the answers")
	}
}

func decodeApproval(n *document.Node) Approval {
	if n.IsScalar() {
		return Approval{Rule: n.Name()}
	}
	n.OnlyFields([]string{"rule", "within"})
	approval := Approval{Rule: n.Get("rule").Required().Name()}
	if within := n.Get("within"); within.Given() || within.IsNull() {
		approval.Within = append([]capability.Capability{}, policy.DecodeCapabilities(within.Required())...)
	}
	return approval
}

func decodeLimits(n *document.Node) client.Limits {
	n.OnlyFields([]string{"cpus", "memory_mb", "processes", "disk_mb"})
	count := func(field string, least int) int64 {
		if given := n.Get(field).Count(); given != 0 && given < least {
			n.Get(field).Failf("must be at least %d", least)
		}
		return int64(n.Get(field).Count())
	}
	return client.Limits{CPUs: n.Get("cpus").Number(256), MemoryMB: count("memory_mb", 64), Processes: count("processes", 32), DiskMB: count("disk_mb", 16)}
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// IsName reports whether text can name an agent or a task, and so a directory.
func IsName(text string) bool { return plainName.MatchString(text) }

func checkName(n *document.Node, name string) string {
	if !IsName(name) {
		n.Failf("%.80q is not a name: use 1 to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit", name)
	}
	return name
}

func decodeName(n *document.Node) string {
	if !n.Given() {
		return ""
	}
	return checkName(n, n.Text())
}

// names ignores case, as some file systems do.
type names map[string]bool

func (seen names) add(n *document.Node, name string) string {
	if seen[strings.ToLower(name)] {
		n.Failf("an earlier one has the name %.80q", name)
	}
	seen[strings.ToLower(name)] = true
	return checkName(n, name)
}

func decodeText(n *document.Node) string {
	if len(n.Text()) > maxText || strings.ContainsRune(n.Text(), 0) {
		n.Failf("must be at most %d KiB, with no NUL", maxText>>10)
	}
	return n.Text()
}
