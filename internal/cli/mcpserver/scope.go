package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// maxDescribed bounds each list in the description of a scope.
const maxDescribed = 100

// describeScope tells the model what it can ask for, and nothing of the policy's upstreams or credentials.
// It also returns the drivers that the sandbox has. It reads the ledger, which has the version of the policy that the run began with.
func describeScope(ctx context.Context, c *client.Client, id string) (_ string, drivers []capability.Type, _ error) {
	run, err := c.Run(ctx, id)
	if err != nil {
		return "", nil, err
	}
	export, err := c.Ledger(ctx, id)
	if err != nil {
		return "", nil, err
	}
	defer export.Close()
	var started ledger.Entry
	if err := json.NewDecoder(export).Decode(&started); err != nil {
		return "", nil, fmt.Errorf("read the run's ledger: %w", err)
	}
	p, err := policy.Parse(started.Policy)
	if err != nil {
		return "", nil, fmt.Errorf("read the run's policy: %w", err)
	}
	var text strings.Builder
	describe(&text, `"allow" may ask for any part of`, p.Scope)
	if started.Scope != nil {
		describe(&text, "This run is further limited, in all that it holds, to", policy.Entries(*started.Scope))
	}
	describe(&text, "Every call also holds", p.EveryStep)
	var negotiable []capability.Capability
	for _, rule := range p.Escalation {
		if rule.Decision != policy.Deny {
			negotiable = append(negotiable, rule.Within...)
		}
	}
	describe(&text, `With "escalate", it may also be granted`, policy.Entries(negotiable))
	describe(&text, "It is never granted", policy.Entries(p.Forbid))
	fmt.Fprintf(&text, "ttl_seconds may be up to %s. A call that leaves it out is killed after %s at the latest.\n", run.Budget.MaxTTL, policy.DefaultTTL)
	return text.String(), p.Drivers(), nil
}

func describe(text *strings.Builder, heading string, entries []policy.Entry) {
	text.WriteString(heading + ":\n")
	if len(entries) == 0 {
		text.WriteString("  (nothing)\n")
	}
	for _, entry := range entries[:min(len(entries), maxDescribed)] {
		text.WriteString("  " + entry.String())
		if entry.When != "" {
			text.WriteString("    (only when " + entry.When + ")")
		}
		text.WriteString("\n")
	}
	if len(entries) > maxDescribed {
		fmt.Fprintf(text, "  (and %d more)\n", len(entries)-maxDescribed)
	}
}
