package runs

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
)

// Export writes a run's ledger as it stands, and then its signed head.
func (r Runs) Export(ctx context.Context, caller access.Caller, id string, to io.Writer) error {
	if _, err := caller.FindRun(ctx, r.Store.Reader, id, access.ToRead); err != nil {
		return err
	}
	return r.WriteSigned(ctx, id, to)
}

// ExportActs is Export for a tenant's administrative ledger. An empty tenant means the caller's.
func (r Runs) ExportActs(ctx context.Context, caller access.Caller, tenant string, to io.Writer) error {
	tenant = cmp.Or(tenant, caller.Tenant)
	err := caller.Require("read the administrative ledger", access.Admin, access.Approver)
	if err == nil && tenant != caller.Tenant {
		err = caller.RequireOperator("read another tenant's administrative ledger")
	}
	if err = cmp.Or(err, ids.CheckName("tenant", tenant)); err != nil {
		return err
	}
	return r.WriteSigned(ctx, ledger.AdminOf(tenant), to)
}

// WriteSigned is Export for the control plane's own use.
func (r Runs) WriteSigned(ctx context.Context, id string, to io.Writer) error {
	tip, err := r.writeAfter(ctx, id, 0, to)
	if err != nil {
		return err
	}
	head, err := ledger.SignHead(r.Keyring.Keys().Ledger, id, tip, time.Now())
	if err == nil {
		_, err = to.Write(append(head, '\n'))
	}
	return err
}

// Follow writes the entries after one, and then each new one, until ctx ends or the caller's key is removed.
func (r Runs) Follow(ctx context.Context, caller access.Caller, id string, after int64, to io.Writer) error {
	if _, err := caller.FindRun(ctx, r.Store.Reader, id, access.ToRead); err != nil {
		return err
	}
	if _, err := to.Write(nil); err != nil {
		return err
	}
	return r.Store.Await(ctx, func() (bool, error) {
		if _, err := caller.FindKey(ctx, r.Store.Reader, caller.ID); err != nil {
			return false, err
		}
		tip, err := r.writeAfter(ctx, id, after, to)
		after = max(after, tip.Seq)
		return false, err
	})
}

func (r Runs) writeAfter(ctx context.Context, run string, after int64, to io.Writer) (ledger.Tip, error) {
	const batch = 500
	tip, err := r.Store.Tip(ctx, run)
	for ; after < tip.Seq && err == nil; after += batch {
		lines, readErr := r.Store.Lines(ctx, run, after+1, min(after+batch, tip.Seq))
		if readErr != nil || int64(len(lines)) != min(batch, tip.Seq-after) {
			return tip, cmp.Or[error](readErr, fault.New(fault.NotFound, "the ledger lacks some of the entries after %d; its run may just have been removed", after))
		}
		var text []byte
		for _, line := range lines {
			text = append(append(text, line.Text...), '\n')
		}
		_, err = to.Write(text)
	}
	return tip, err
}
