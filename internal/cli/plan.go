package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/cli/gitguard"
)

const (
	longestLifetime = 30 * 24 * time.Hour
	longestStep     = 24 * time.Hour
)

// runFlags are the flags of writ run.
type runFlags struct {
	policyFile, ledgerFile, image, substrate string
	mounts, tools                            []string
	step                                     stepFlags
	command                                  commandFlags
	limitFlags
}

// plan is all that writ run will do, checked before anything starts.
type plan struct {
	policy  policy.Policy // with what was added
	added   history.Added
	private PrivateOptions
	sandbox client.SandboxRequest
	job     job

	repositories *gitguard.Guard
}

func (a *app) plan(f runFlags, argv []string) (p plan, err error) {
	p.sandbox = client.SandboxRequest{Limits: f.limits, LifetimeSeconds: cmp.Or(int64(f.lifetimeSeconds), int64(longestLifetime.Seconds()))}
	p.private.LookupEnv = os.LookupEnv
	p.private.Substrate = f.substrate
	if p.private.Image = f.image; f.image != "" {
		p.sandbox.Template = imageTemplate
		p.private.Progress = func(format string, args ...any) { a.notes.Linef("writ: "+format, args...) }
	}
	if p.job.command, err = f.command.request(argv); err != nil {
		return p, err
	}
	if p.private.Mounts, err = parseMounts(f.mounts, f.tools); err != nil {
		return p, err
	}
	if f.step.given() {
		if err := a.planStep(&p, f.step); err != nil {
			return p, err
		}
	}
	if err := a.planPolicy(&p, f.policyFile); err != nil {
		return p, err
	}
	if err := p.guardRepositories(); err != nil {
		return p, err
	}
	if !path.IsAbs(p.job.command.Cwd) {
		p.job.command.Cwd = path.Join(p.startingPlace(), p.job.command.Cwd)
	}
	return p, keepCredentialsOut(p.policy, p.job.command.Env)
}

func (a *app) planStep(p *plan, flags stepFlags) error {
	flags.write = slices.Clone(flags.write)
	for i, given := range flags.write {
		dir, err := absolute(given)
		if err != nil {
			return fmt.Errorf("--write: %w", err)
		}
		flags.write[i] = dir
		if !filepath.IsAbs(given) && !p.isMounted(dir) {
			a.notes.Linef("writ: --write %s is a directory of the sandbox, and goes with it; to keep the files, use --mount %[1]s:%[1]s:rw", given)
		}
	}
	request, err := a.stepRequest(flags, path.Base(p.job.command.Argv[0]))
	if err == nil && request.Adopt != 0 {
		err = fmt.Errorf("%s: adopt: a new sandbox has no process to adopt", flags.file)
	}
	p.job.step, p.job.renew = &request, flags.lastsAsLongAsCommand()
	return err
}

func (p *plan) isMounted(dir string) bool {
	return slices.ContainsFunc(p.private.Mounts, func(m Mount) bool {
		_, inside := below(m.Destination, dir)
		return inside
	})
}

func (a *app) planPolicy(p *plan, file string) (err error) {
	if file == "" {
		p.policy, err = policyAround(p.job.step)
	} else {
		p.policy, _, err = readDocument(a, file, policy.Parse)
	}
	if err != nil {
		return err
	}
	for _, m := range p.private.Mounts {
		p.added.Mounts = append(p.added.Mounts, policy.Entry{Capability: m.capability()})
	}
	p.policy = p.added.To(p.policy)
	p.private.PolicyDir, err = filepath.Abs(filepath.Dir(file))
	return err
}

// policyAround allows one step, if there is one, and nothing else.
func policyAround(step *policy.Request) (policy.Policy, error) {
	around := policy.Policy{Version: 1}
	if step == nil {
		return around, nil
	}
	if step.TTLSeconds > int(longestStep.Seconds()) {
		return around, errors.New("a step's TTL is at most 24h; one made from flags with no --ttl lasts as long as the command")
	}
	around.Scope = policy.Entries(step.Capabilities)
	around.Budget.MaxTTL = policy.Duration(time.Duration(step.TTLSeconds) * time.Second)
	return around, nil
}

// startingPlace is where the sandbox shows the current directory, or "" if it does not.
func (p *plan) startingPlace() string {
	current, err := os.Getwd()
	if err == nil {
		current, err = filepath.EvalSymlinks(current)
	}
	place := mountedPlace(p.private.Mounts, current)
	rules := capability.Authority{Allow: capabilitiesOf(p.policy.EveryStep), Forbid: p.policy.Forbid}.Files()
	if err != nil || place == "" || capability.AccessTo(rules, place) == capability.AccessNone {
		return ""
	}
	return place
}

// keepCredentialsOut goes by value, so that --env OTHER=$TOKEN is caught along with --env TOKEN.
func keepCredentialsOut(p policy.Policy, env map[string]string) error {
	for host, upstream := range p.Upstreams {
		if upstream.Credential == nil || upstream.Credential.Env == "" {
			continue
		}
		secret := os.Getenv(upstream.Credential.Env)
		for name, value := range env {
			if value == secret && (secret != "" || name == upstream.Credential.Env) {
				return withHint(fmt.Errorf("--env %s would put the credential for %s in the sandbox", name, host),
					"the gateway adds it to requests; for a tool that wants a value anyway, use the credential's placeholder")
			}
		}
	}
	return nil
}

func capabilitiesOf(entries []policy.Entry) []capability.Capability {
	return convertAll(entries, func(e policy.Entry) capability.Capability { return e.Capability })
}
