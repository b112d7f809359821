package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/timeline"
)

// listRuns needs a server only if no writ run is running.
func (a *app) listRuns(ctx context.Context, _ []string) error {
	var all client.List[client.Run]
	planes, failures := a.planes()
	if len(planes) == 0 && failures == nil {
		if latest, err := a.latestPrivateLedger(); err == nil {
			return withHint(errors.New("no writ run is running, and WRIT_KEY is not set"),
				"the ledgers of those that have ended are in %s; for the latest: writ ledger show --last", filepath.Dir(latest))
		}
		_, failures = connect()
	}
	for _, p := range planes {
		ctx, cancel := p.within(ctx)
		list, err := allPages(func(page client.Page) (client.List[client.Run], error) { return p.Runs(ctx, page) })
		cancel()
		if all.Items = append(all.Items, list.Items...); err != nil {
			failures = errors.Join(failures, p.explain(err))
		}
	}
	if failures == nil || len(all.Items) > 0 {
		printList(a, all, "RUN STATE POLICY STEPS STARTED LABELS", func(r client.Run) []string {
			return []string{r.ID, r.State, r.Policy, fmt.Sprint(r.Spent.Steps), display.Time(r.CreatedAt), strings.Join(r.Labels, ",")}
		})
	}
	return failures
}

func (a *app) showRunStatus(ctx context.Context, args []string) error {
	_, r, err := a.findRun(ctx, args[0])
	if err != nil {
		return err
	}
	rows := [][]string{{"id", r.ID}, {"state", r.State}, {"policy", r.Policy}, {"labels", cmp.Or(strings.Join(r.Labels, ", "), "none")}}
	spent := []int64{r.Spent.Steps, r.Spent.Requests, r.Spent.BytesOut, r.Spent.Escalations}
	for i, limit := range []*int64{r.Budget.Steps, r.Budget.Requests, r.Budget.BytesOut, r.Budget.Escalations} {
		if limit == nil {
			rows = append(rows, []string{counters[i], fmt.Sprintf("%d, with no limit", spent[i])})
		} else {
			rows = append(rows, []string{counters[i], fmt.Sprintf("%d of %d", spent[i], *limit)})
		}
	}
	for _, sum := range r.Budget.Sums {
		rows = append(rows, []string{sum.Name, fmt.Sprintf("%s of %s", cmp.Or(r.Spent.Sums[sum.Name], "0"), sum.Max)})
	}
	a.printRows(r, append(rows, []string{"max_ttl", r.Budget.MaxTTL}))
	return nil
}

func (a *app) followLedger(ctx context.Context, args []string) error {
	p, run, err := a.findRun(ctx, args[0])
	if err != nil {
		return err
	}
	entries, err := p.FollowLedger(ctx, run.ID, 0)
	if err != nil {
		return err
	}
	defer entries.Close()
	if a.asJSON {
		err = a.printEntries(entries)
	} else {
		err = timeline.Follow(a.out, entries, time.Local)
	}
	if p.pid != 0 && (err == nil || errors.Is(err, io.ErrUnexpectedEOF)) {
		a.notes.Linef("writ: that writ run has ended; for its whole ledger: writ ledger show %s", run.ID)
		return nil
	}
	return err
}
