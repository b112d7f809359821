package arms

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Record moves the journal's offset in the transaction that appends its lines, so each is recorded exactly once. It returns the offset.
func Record(ctx context.Context, tx store.Tx, name string, report *pb.ArmReport) (int64, error) {
	end := report.GetOffset() + int64(len(report.GetLines()))
	arm, err := tx.Arm(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		// The journal is from another server's time.
		return end, nil
	}
	if arm.Journal != report.GetJournal() {
		arm.Journal, arm.JournalOffset = report.GetJournal(), 0
	}
	if err != nil || arm.JournalOffset != report.GetOffset() {
		return arm.JournalOffset, err
	}
	for line := range bytes.Lines(report.GetLines()) {
		if err := record(ctx, tx, arm, line); err != nil {
			return 0, err
		}
	}
	arm.JournalOffset = end
	return end, tx.PutArm(ctx, arm)
}

// record lets a gate write only about its arm, and only to the ledger of a step that was given that.
func record(ctx context.Context, tx store.Tx, arm store.Arm, line []byte) error {
	var seen ledger.Observation
	damaged := json.Unmarshal(line, &seen) != nil
	if seen.Step == "" {
		seen.Step = arm.Step
	}
	step, err := tx.Step(ctx, seen.Step)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || !slices.ContainsFunc(step.Granted, func(c capability.Capability) bool { return c.Arm == arm.Name }) {
		return err
	}
	if run, err := tx.Run(ctx, step.Run); err != nil || run.Tenant != arm.Tenant {
		return err
	}
	entry, allowed := seen.Entry(step.Sandbox)
	if damaged || (!allowed && entry.Kind != ledger.ArmStopped) {
		entry = ledger.Entry{Kind: ledger.Gap, Sandbox: step.Sandbox, Step: step.ID, Action: ledger.Action{Reason: "a part of its gate's journal is damaged"}}
	}
	entry.Protocol, entry.Arm = string(capability.Robot), arm.Name
	return tx.Append(ctx, step.Run, entry)
}
