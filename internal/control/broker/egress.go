package broker

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/writ-sandbox/writ/internal/authority/egress"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
)

// placeholder stands for something of the server's in a header's value.
var placeholder = regexp.MustCompile(`\$\{e2b\.([^}]*)\}`)

// BindHeaders holds a sandbox's own headers to its policy. One that names a secret is the policy's credential, which is sent anyway, or is refused.
func (b *Broker) BindHeaders(run *terms.Compiled, tenant string, sealed []byte) ([]byte, error) {
	hidden, err := b.Catalog.Unhide(tenant, sealed)
	if err != nil || len(hidden.Headers) == 0 {
		return sealed, err
	}
	for host, headers := range hidden.Headers {
		credential := cmp.Or(run.Terms.Policy.Upstreams[host].Credential, &policy.Credential{})
		for name, value := range headers {
			if !httpguts.ValidHeaderFieldValue(value) || !policy.CanCarryCredential(name) {
				return nil, fault.New(fault.Invalid, "the header %.64q cannot be set on requests to %s", name, host)
			}
			for _, named := range placeholder.FindAllStringSubmatch(value, -1) {
				switch secret, isSecret := strings.CutPrefix(named[1], "secrets."); {
				case !isSecret:
					return nil, fault.New(fault.Invalid, "%.80s is not supported; a policy's upstreams can mint tokens instead", named[0])
				case secret == "" || secret != credential.Secret || !strings.EqualFold(name, credential.Header):
					return nil, fault.New(fault.Forbidden, "the policy's upstreams do not bind the secret %.64q to the header %s of %s", secret, name, host)
				}
				delete(headers, name)
			}
		}
	}
	return b.Catalog.Hide(tenant, hidden)
}

// SetEgress replaces a sandbox's own cut and headers, and then calls edit. It returns when connections that no longer pass are closed.
func (b *Broker) SetEgress(ctx context.Context, caller access.Caller, id string, filter egress.Filter, headers map[string]map[string]string, edit func(*store.Settings) error) error {
	sandbox, err := caller.FindSandbox(ctx, b.Store.Reader, id, access.ToUse)
	// A run's key may be in the hands that the cut is there to stay.
	if err = cmp.Or(err, caller.Require("change a sandbox's network", access.Admin, access.Agent)); err != nil {
		return err
	}
	k, err := b.open(ctx, sandbox, func(k *books) error {
		settings := &k.sandbox.Settings
		hidden, err := b.Catalog.Unhide(sandbox.Tenant, settings.Hidden)
		if hidden.Headers = headers; err == nil {
			settings.Hidden, err = b.Catalog.Hide(sandbox.Tenant, hidden)
		}
		if err == nil {
			settings.Hidden, err = b.BindHeaders(k.terms, sandbox.Tenant, settings.Hidden)
		}
		// Until its host is known to have this, the sweep takes it for one that is behind.
		settings.Egress, settings.Revision, k.sandbox.LabelsApplied = filter, settings.Revision+1, -1
		entry := ledger.Entry{Kind: ledger.EgressChanged, Sandbox: id, By: caller.Name, Egress: filter}
		return cmp.Or(err, router.RequireLive(k.sandbox), edit(settings), k.tx.UpdateSandbox(ctx, k.sandbox), k.record(entry))
	})
	if err != nil {
		return err
	}
	return b.Requalify(context.WithoutCancel(ctx), k.run.ID)
}
