//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/signing"
)

// findings are the totals of an audit.
type findings struct{ entries, arrivals, unrecorded, gaps int }

// audit verifies every run's ledger, and reconciles it with the upstream's log and with what the soak was told.
func (s *soak) audit(ctx context.Context) error {
	var keys signing.KeySet
	published, err := s.operator.PublishedKeys(ctx)
	if err == nil {
		err = json.Unmarshal(published, &keys)
	}
	if err != nil {
		return err
	}
	var found findings
	for _, a := range s.accounts {
		failure := s.auditRun(ctx, a, keys, &found)
		if failure == nil && !s.faulty && found.gaps > 0 {
			failure, found.gaps = errors.New("its ledger has a gap"), 0
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", a.run, failure))
		}
	}
	if strays := s.upstream.untaken(); strays > 0 {
		err = errors.Join(err, fmt.Errorf("%d requests arrived under tags that no step had", strays))
	}
	fmt.Printf("Ledgers: %d runs with %d entries. The upstream got %d requests, of which %d are in no ledger; %d sandboxes have a gap.\n",
		len(s.accounts), found.entries, found.arrivals, found.unrecorded, found.gaps)
	return err
}

func (s *soak) auditRun(ctx context.Context, a *account, keys signing.KeySet, found *findings) error {
	var arrivals []arrival
	for tag := range a.tags {
		arrivals = append(arrivals, s.upstream.take(tag)...)
	}
	api := a.tenant.api.Load()
	run, err := api.Run(ctx, a.run)
	if err != nil {
		return err
	}
	body, err := api.Ledger(ctx, a.run)
	if err != nil {
		return err
	}
	defer body.Close()
	export, err := io.ReadAll(body)
	if err == nil {
		_, err = ledger.Verify(bytes.NewReader(export), keys)
	}
	if err != nil {
		return err
	}
	r := newRecord()
	for line := range bytes.Lines(export) {
		var entry ledger.Entry
		if err := json.Unmarshal(line, &entry); err != nil {
			return err
		}
		r.add(entry)
		found.entries++
	}
	err = a.reconcile(r, arrivals, run.Spent.Requests)
	found.arrivals, found.gaps = found.arrivals+len(arrivals), found.gaps+len(r.gaps)
	for _, spare := range r.uses {
		found.unrecorded += max(-spare, 0)
	}
	return err
}
