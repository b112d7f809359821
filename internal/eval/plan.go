// Package eval runs a suite's trials. It is a user of the API like any other.
//
// A trial has up to three runs: the set-up's, the agent's and the check's. Only the agent's is under the policy
// that is evaluated, and only that run's key is handed out. Snapshots carry files from one to the next.
package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/eval/result"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

// Plan is an evaluation that has been checked as far as it can be without running anything.
type Plan struct {
	suite    suite.Suite
	policy   policy.Policy
	isLocal  bool
	manifest result.Manifest
	// environments has each agent's variables, but for those of a trial.
	environments map[string]map[string]string
}

// NewPlan takes the server that the trials will run on, which is nil if that is this machine.
// standsIn says that the policy is not the suite's own.
func NewPlan(ctx context.Context, s suite.Suite, server *client.Client, standsIn bool) (*Plan, error) {
	p := &Plan{suite: s, isLocal: server == nil, environments: map[string]map[string]string{}}
	var err error
	if p.policy, err = resolve(ctx, s.Policy, server); err != nil {
		return nil, err
	}
	if s.Image != "" && !p.isLocal {
		return nil, errors.New("image is for this machine alone: import it on the server, and name it as the template")
	}
	hidden, err := p.hiddenValues()
	if err = cmp.Or(s.CheckApprovals(p.policy, standsIn), err); err != nil {
		return nil, err
	}
	p.manifest = result.Manifest{Suite: s.Name, Repeats: s.Trials, Policy: result.Part{Name: s.Policy.Name, Hash: p.policy.Hash()}}
	for _, agent := range s.Agents {
		part, partErr := result.NewPart(agent.Name, agent)
		if p.environments[agent.Name], err = environment(agent, hidden); cmp.Or(err, partErr) != nil {
			return nil, fmt.Errorf("agent %s: %w", agent.Name, cmp.Or(err, partErr))
		}
		p.manifest.Agents = append(p.manifest.Agents, part)
	}
	for _, task := range s.Tasks {
		part, err := result.NewPart(task.Name, task, s.Image, s.Limits)
		if err != nil {
			return nil, err
		}
		p.manifest.Tasks = append(p.manifest.Tasks, part)
	}
	return p, nil
}

// Manifest describes the results that the plan will give.
func (p *Plan) Manifest() result.Manifest { return p.manifest }

func resolve(ctx context.Context, source suite.Source, server *client.Client) (policy.Policy, error) {
	if source.Document != nil {
		return *source.Document, nil
	}
	if server == nil {
		builtin, exists := policy.Builtin(source.Name)
		if !exists {
			return builtin, fmt.Errorf("policy: %.80q is not built in: name a file, such as ./policy.yaml, or run on a server that has it", source.Name)
		}
		return builtin, nil
	}
	stored, err := server.Policy(ctx, source.Name)
	if err != nil {
		return policy.Policy{}, err
	}
	return policy.Parse(stored.Document)
}

// stages has every set-up and check.
func (p *Plan) stages() []*suite.Stage {
	var all []*suite.Stage
	for i, task := range p.suite.Tasks {
		if all = append(all, &p.suite.Tasks[i].Check); task.Setup != nil {
			all = append(all, task.Setup)
		}
	}
	return all
}

// credentials has those of the policy and of the stages, by host.
func (p *Plan) credentials(visit func(host string, c policy.Credential) error) error {
	all := []map[string]policy.Upstream{p.policy.Upstreams}
	for _, stage := range p.stages() {
		all = append(all, stage.Upstreams)
	}
	for _, upstreams := range all {
		for _, host := range slices.Sorted(maps.Keys(upstreams)) {
			if credential := upstreams[host].Credential; credential != nil && credential.Token == nil {
				if err := visit(host, *credential); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// hiddenValues maps what no agent may be given to what it is. It also requires that this machine has each credential that it must supply.
func (p *Plan) hiddenValues() (map[string]string, error) {
	hidden := map[string]string{strings.TrimSpace(os.Getenv("WRIT_KEY")): "the harness's own key"}
	defer delete(hidden, "")
	return hidden, p.credentials(func(host string, c policy.Credential) error {
		variable := cmp.Or(c.Env, p.suite.Secrets[c.Secret])
		value := strings.TrimSpace(os.Getenv(variable))
		switch hidden[value] = "the credential for " + host; {
		case !p.isLocal:
		case variable == "":
			return fmt.Errorf("the credential for %s is a server's secret: name the variable that has it here, as in secrets: {%s: VARIABLE}", host, c.Secret)
		case value == "":
			return fmt.Errorf("the credential for %s is in the variable %s, which is not set", host, variable)
		}
		return nil
	})
}

// inherited are the only variables that an agent on this machine gets without naming them.
var inherited = []string{"PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "WRIT_CA_FILE"}

// environment goes by value, so that a key is caught under any name.
func environment(agent suite.Agent, hidden map[string]string) (map[string]string, error) {
	env := map[string]string{}
	for _, name := range inherited {
		if value, isSet := os.LookupEnv(name); isSet && !agent.Inside {
			env[name] = value
		}
	}
	for _, setting := range agent.Env {
		name, value, isSet := strings.Cut(setting, "=")
		if !isSet {
			if value, isSet = os.LookupEnv(name); !isSet {
				return nil, fmt.Errorf("env: %s is not set here", name)
			}
		}
		for secret, what := range hidden {
			// A short one would be found in anything.
			if value == secret || len(secret) >= 8 && strings.Contains(value, secret) {
				return nil, fmt.Errorf("env: %s would give it %s", name, what)
			}
		}
		env[name] = value
	}
	return env, nil
}

// CheckParity compares a policy's hash with that of a server's policy.
func CheckParity(ctx context.Context, evaluated result.Part, server *client.Client, name string) (*result.Parity, error) {
	stored, err := server.Policy(ctx, name)
	if err != nil {
		return nil, err
	}
	if stored.Hash != evaluated.Hash {
		return nil, fmt.Errorf("%w: %s is %s, and version %d of %s at %s is %s",
			ErrNoParity, evaluated.Name, evaluated.Hash, stored.Version, name, server.URL(), stored.Hash)
	}
	return &result.Parity{Server: server.URL(), Policy: name, Version: stored.Version, CheckedAt: time.Now().UTC().Truncate(time.Second)}, nil
}

// ErrNoParity means that the evaluation is not under the server's policy.
var ErrNoParity = errors.New("the policies differ")

// recast copies between the API's types and authority's, which have the same JSON.
func recast[To any](from any) (to To, err error) {
	encoded, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(encoded, &to)
	}
	return to, err
}
