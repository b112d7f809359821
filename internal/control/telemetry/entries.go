package telemetry

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const maxRuns, maxWords = 1 << 14, 200

func (t *Telemetry) count(tenant string, e store.Recorded) {
	switch e.Kind {
	case ledger.StepGranted, ledger.StepRenewed, ledger.StepRefused:
		t.decisions.WithLabelValues(tenant, strings.TrimPrefix(string(e.Kind), "step."), e.Code).Inc()
	case ledger.EscalationRequested:
		t.decisions.WithLabelValues(tenant, "escalated", "").Inc()
	case ledger.EscalationDecided:
		t.decisions.WithLabelValues(tenant, e.Decision, "").Inc()
	case ledger.StepClosed, ledger.StepExpired, ledger.StepRevoked:
		t.stepEnds.WithLabelValues(tenant, strings.TrimPrefix(string(e.Kind), "step.")).Inc()
	case ledger.Use:
		t.uses.WithLabelValues(tenant, t.word(e.Protocol)).Inc()
	case ledger.Denial:
		t.denials.WithLabelValues(tenant, t.word(e.Protocol), t.word(e.Code)).Inc()
	case ledger.Throttled:
		t.denials.WithLabelValues(tenant, "any", "too_fast").Add(float64(max(e.Count, 0)))
	case ledger.Gap:
		t.gaps.WithLabelValues(tenant).Inc()
	case ledger.ExecutionStarted:
		t.starts.WithLabelValues(tenant, cmp.Or(e.Reason, "created")).Inc()
	case ledger.ExecutionEnded:
		t.endings.WithLabelValues(tenant, e.Code).Inc()
	case ledger.RunStarted:
		// An alert sees an increase only of what was there before.
		t.gaps.WithLabelValues(tenant)
		t.endings.WithLabelValues(tenant, string(store.Lost))
	default:
		if ledger.IsAdmin(e.Chain) {
			t.acts.WithLabelValues(tenant, string(e.Kind)).Inc()
		}
	}
}

var plainWord = regexp.MustCompile(`^[a-z_]{1,32}$`)

// word keeps a subverted host from making series without end.
func (t *Telemetry) word(text string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.words[text] && (len(t.words) >= maxWords || !plainWord.MatchString(text)) {
		return "other"
	}
	t.words[text] = true
	return text
}

func (t *Telemetry) tenantOf(ctx context.Context, e store.Recorded) string {
	if ledger.IsAdmin(e.Chain) {
		return strings.TrimPrefix(e.Chain, ledger.AdminOf(""))
	}
	t.mu.Lock()
	tenant := t.tenants[e.Chain]
	t.mu.Unlock()
	if tenant != "" {
		return tenant
	}
	if tenant = e.Tenant; tenant == "" {
		run, _ := t.store.Run(ctx, e.Chain) // it is counted without a tenant
		tenant = run.Tenant
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.tenants) >= maxRuns {
		clear(t.tenants)
	}
	t.tenants[e.Chain] = tenant
	return tenant
}
