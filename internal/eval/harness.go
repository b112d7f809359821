package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/eval/result"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

// patience is the most that the harness waits for one of its own calls, or a few together.
const patience = 5 * time.Minute

// Harness runs the trials that a directory of results lacks.
type Harness struct {
	*Plan
	// Admin has an administrator's key, which no agent is given.
	Admin    *client.Client
	Store    *result.Store
	Parallel int
	// Template is for tasks that name none.
	Template string
	// Ended is told of each trial that this harness has finished, one at a time.
	Ended func(result.Trial)

	// policyName and stagePolicies are as the server knows them.
	policyName    string
	stagePolicies map[*suite.Stage]string
	approver      *client.Client
	witness       witness
}

// Evaluate returns an error only if it cannot go on. What befalls one trial is that trial's outcome.
func (h *Harness) Evaluate(ctx context.Context) (err error) {
	// The witness's key sees no run.
	idle, err := h.Admin.CreateKey(ctx, client.KeyRequest{Name: h.keyName(), Role: "agent"})
	if client.ErrorCode(err) == "not_permitted" {
		return errors.New("an evaluation stores policies and makes keys, so it needs an administrator's key, which may be that of a tenant of its own")
	} else if err != nil {
		return err
	}
	defer h.dropKey(ctx, idle.ID)
	if err := h.prepare(ctx, idle.ID); err != nil {
		return err
	}
	if slices.ContainsFunc(h.policy.Escalation, func(rule policy.Rule) bool { return rule.Decision == policy.Ask }) {
		key, err := h.Admin.CreateKey(ctx, client.KeyRequest{Name: h.suite.Approver, Role: "approver"})
		if err != nil {
			return err
		}
		defer h.dropKey(ctx, key.ID)
		h.approver = h.Admin.WithKey(key.Key)
	}
	defer meanwhile(ctx, func(ctx context.Context) { h.witness.watch(ctx, h.Admin.WithKey(idle.Key)) })()
	return h.runTrials(ctx)
}

func (h *Harness) runTrials(ctx context.Context) error {
	agents, tasks := map[string]*suite.Agent{}, map[string]*suite.Task{}
	for i, agent := range h.suite.Agents {
		agents[agent.Name] = &h.suite.Agents[i]
	}
	for i, task := range h.suite.Tasks {
		tasks[task.Name] = &h.suite.Tasks[i]
	}
	var telling sync.Mutex
	trials, running := errgroup.WithContext(ctx)
	trials.SetLimit(h.Parallel)
	for id := range h.Store.ByRound() {
		if running.Err() != nil {
			break
		}
		trials.Go(func() error {
			earlier, err := h.Store.Load(id)
			if err != nil || earlier.Outcome != "" && earlier.Outcome != result.InfrastructureError {
				return err
			}
			t := &trial{Harness: h, Trial: result.Trial{ID: id}, agent: agents[id.Agent], task: tasks[id.Task]}
			if earlier.Outcome != "" {
				t.EarlierErrors = earlier.EarlierErrors + 1
			}
			if err := t.perform(running); err != nil {
				return err
			}
			telling.Lock()
			defer telling.Unlock()
			h.Ended(t.Trial)
			return nil
		})
	}
	err := trials.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// prepare stores what the trials need, and names what the server lacks before any of them runs.
func (h *Harness) prepare(ctx context.Context, ownKey string) error {
	published, err := h.Admin.PublishedKeys(ctx)
	if err != nil {
		return err
	}
	keys, err := recast[signing.KeySet](published)
	if err != nil {
		return err
	}
	if err := cmp.Or(h.Store.AddKeys(keys), h.provideSecrets(ctx), h.requireTemplates(ctx)); err != nil {
		return err
	}
	stored := map[string]bool{}
	if h.policyName, h.stagePolicies = h.suite.Policy.Name, map[*suite.Stage]string{}; h.suite.Policy.Document != nil {
		if h.policyName, err = h.storePolicy(ctx, h.policy, stored); err != nil {
			return fmt.Errorf("%s: %w", h.suite.Policy.Name, err)
		}
	}
	for _, stage := range h.stages() {
		if h.stagePolicies[stage], err = h.storePolicy(ctx, stage.Policy(h.policy), stored); err != nil {
			return fmt.Errorf("the policy of a set-up or a check: %w", err)
		}
	}
	if h.Store.Reused && !h.isLocal {
		return h.sweep(ctx, ownKey)
	}
	return nil
}

// storePolicy names a policy by its hash, so that it never replaces another.
func (h *Harness) storePolicy(ctx context.Context, p policy.Policy, stored map[string]bool) (string, error) {
	name := "eval-" + strings.TrimPrefix(p.Hash(), "sha256:")[:24]
	document, err := json.Marshal(p)
	if err == nil && !stored[name] {
		_, err = h.Admin.PutPolicy(ctx, name, document)
	}
	stored[name] = true
	return name, err
}

func (h *Harness) provideSecrets(ctx context.Context) error {
	secrets, err := h.Admin.Secrets(ctx)
	if err != nil {
		return err
	}
	return h.credentials(func(host string, c policy.Credential) error {
		switch {
		case c.Secret == "" || slices.ContainsFunc(secrets.Items, func(s client.Secret) bool { return s.Name == c.Secret }):
			return nil
		case !h.isLocal:
			return fmt.Errorf("the server lacks the secret %s, which is the credential for %s", c.Secret, host)
		}
		secret, err := h.Admin.PutSecret(ctx, c.Secret, os.Getenv(h.suite.Secrets[c.Secret]))
		secrets.Items = append(secrets.Items, secret)
		return err
	})
}

func (h *Harness) requireTemplates(ctx context.Context) error {
	found := map[string]bool{"": true, "base": true}
	for _, task := range h.suite.Tasks {
		if !found[task.Template] {
			if _, err := h.Admin.Template(ctx, task.Template); err != nil {
				return fmt.Errorf("task %s: template %s: %w", task.Name, task.Template, err)
			}
		}
		found[task.Template] = true
	}
	return nil
}

func (h *Harness) keyName() string { return "eval-" + h.Store.ID }

// dropKey ignores a failure, since a key's secret dies with the process that was given it.
func (h *Harness) dropKey(ctx context.Context, id string) {
	ctx, cancel := cleanUpContext(ctx)
	defer cancel()
	_ = h.Admin.DeleteKey(ctx, id)
}

func cleanUpContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
}

// meanwhile runs work until stop, which waits for it.
func meanwhile(ctx context.Context, work func(context.Context)) (stop func()) {
	var working sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	working.Go(func() { work(ctx) })
	return func() {
		cancel()
		working.Wait()
	}
}

// pause reports whether it lasted.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
