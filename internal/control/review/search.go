package review

import (
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// checkText refuses what PostgreSQL cannot compare.
func checkText(texts ...string) error {
	for _, text := range texts {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			return fault.New(fault.Invalid, "a search is for UTF-8 text without control characters")
		}
	}
	return nil
}

// SearchRuns is store.Reader.SearchRuns, among those that the caller can see.
func SearchRuns(ctx context.Context, in runs.Runs, caller access.Caller, text, policy string, page store.Page) ([]runs.Run, error) {
	if text == "" && policy == "" {
		return in.List(ctx, caller, page)
	}
	if err := checkText(text, policy, page.After); err != nil {
		return nil, err
	}
	found, err := in.Store.SearchRuns(ctx, caller.Visible(), text, policy, page)
	all := make([]runs.Run, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		all[i].Run = found[i]
		all[i].Compiled, err = in.Terms.Of(ctx, found[i].ID)
	}
	return all, err
}

// SearchSandboxes is store.Reader.SearchSandboxes, among those that the caller can see, and of one run unless that is empty.
func SearchSandboxes(ctx context.Context, db store.Reader, caller access.Caller, run, text, state string, page store.Page) ([]store.Sandbox, error) {
	visible := caller.Visible()
	if err := checkText(run, text, state, page.After); err != nil {
		return nil, err
	}
	if run != "" {
		if _, err := caller.FindRun(ctx, db, run, access.ToRead); err != nil {
			return nil, err
		}
		visible.Run = run
	}
	return db.SearchSandboxes(ctx, visible, text, store.SandboxState(state), page)
}
