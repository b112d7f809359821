package router

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

// These are as a client of a worker returns them.
var (
	errStale     = connect.NewError(connect.CodeUnavailable, identity.ErrRefreshRoute)
	errDenied    = connect.NewError(connect.CodeUnavailable, identity.ErrDeny)
	errUnreached = connect.NewError(connect.CodeUnavailable, mtls.ErrUnreached)
	errBroken    = connect.NewError(connect.CodeUnavailable, errors.New("connection reset"))
)

var admin = access.Caller{APIKey: store.APIKey{ID: "key", Tenant: "tenant", Role: access.Admin}}

// scene is a router with one sandbox, which begins at generation 7.
type scene struct {
	*Router
	t *testing.T
}

func play(t *testing.T, test func(scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		db, err := store.Open(ctx, filepath.Join(t.TempDir(), "db"))
		s := scene{&Router{Store: db}, t}
		s.must(err)
		defer db.Close()
		s.must(db.Write(ctx, func(tx store.Tx) error {
			route := identity.Route{Sandbox: "sbx", Generation: 7, Worker: "w", Substrate: "s", Attempt: 1}
			return cmp.Or(
				tx.AddRun(ctx, store.Run{ID: "run"}, store.RunTerms{RunID: "run"}),
				tx.AddSandbox(ctx, store.Sandbox{Route: route, Run: "run", Tenant: admin.Tenant, State: store.Running}),
			)
		}))
		test(s)
	})
}

func (s scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s scene) change(edit func(*store.Sandbox)) {
	ctx := s.t.Context()
	s.must(s.Store.Write(ctx, func(tx store.Tx) error {
		sandbox, err := tx.Sandbox(ctx, "sbx")
		edit(&sandbox)
		sandbox.Turn++
		return cmp.Or(err, tx.UpdateSandbox(ctx, sandbox))
	}))
}

func (s scene) move() {
	s.change(func(sandbox *store.Sandbox) {
		sandbox.Route.Generation, sandbox.State = sandbox.Route.Generation+1, store.Running
	})
}

func (s scene) enter() *Target {
	s.t.Helper()
	target, err := s.Enter(s.t.Context(), admin, "sbx")
	s.must(err)
	return &target
}

// expect makes a call whose tries get the answers in turn, and after those success. It checks the outcome, and the generations tried.
func (s scene) expect(target *Target, replay Replay, answers []func() error, code fault.Code, generations ...int64) {
	s.t.Helper()
	var tried []int64
	err := target.Do(s.t.Context(), replay, func(_ context.Context, link Link) error {
		if tried = append(tried, link.route.Generation); len(tried) > len(answers) {
			return nil
		}
		return answers[len(tried)-1]()
	})
	if (err != nil || code != "") && !fault.Is(err, code) || !slices.Equal(tried, generations) {
		s.t.Errorf("got %v after trying %v, want %q after %v", err, tried, code, generations)
	}
}

func failing(errs ...error) []func() error { return failingAfter(func() {}, errs...) }

func failingAfter(meanwhile func(), errs ...error) (answers []func() error) {
	for _, err := range errs {
		answers = append(answers, func() error { meanwhile(); return err })
	}
	return answers
}

func TestW6AStaleRouteIsRebuiltForAnyKindOfCall(t *testing.T) {
	for _, replay := range []Replay{Once, Deduplicated, Repeatable} {
		play(t, func(s scene) {
			target := s.enter()
			s.move()
			s.expect(target, replay, failing(errStale), "", 7, 8)
		})
	}
}

func TestW6ThereIsOneRetryAndNoMore(t *testing.T) {
	play(t, func(s scene) {
		s.expect(s.enter(), Repeatable, failing(errStale, errStale), fault.RouteStale, 7, 7)
		s.expect(s.enter(), Repeatable, failing(errBroken, errBroken), fault.Unavailable, 7, 7)
		s.expect(s.enter(), Once, failing(errUnreached, errUnreached), fault.Unavailable, 7, 7)
	})
}

func TestW6OnlyAStreamEarnsAnotherRetryByLasting(t *testing.T) {
	play(t, func(s scene) {
		slowly := failingAfter(func() { time.Sleep(2 * steady) }, errBroken, errBroken, errBroken)
		s.expect(s.enter(), Repeatable, slowly, fault.Unavailable, 7, 7)
		stream := s.enter()
		stream.Begun()
		s.expect(stream, Repeatable, slowly, "", 7, 7, 7, 7)
		s.expect(stream, Repeatable, failing(errBroken, errBroken), fault.Unavailable, 7, 7)
	})
}

func TestW6ADenialIsFinal(t *testing.T) {
	play(t, func(s scene) {
		s.expect(s.enter(), Repeatable, failingAfter(s.move, errDenied), fault.RouteDenied, 7)
		if got := s.enter().Sandbox.Route.Generation; got != 7 {
			s.t.Errorf("a denial repaired the route, to generation %d", got)
		}
	})
}

func TestW6ACallThatMayHaveArrivedIsNotReplayed(t *testing.T) {
	play(t, func(s scene) {
		s.expect(s.enter(), Once, failing(errBroken), fault.OutcomeUnknown, 7)
		s.expect(s.enter(), Once, failingAfter(s.move, errBroken), fault.OutcomeUnknown, 7)
	})
}

func TestW6ACommandIsNotReplayedAtAGuestThatHasForgottenIt(t *testing.T) {
	play(t, func(s scene) {
		target := s.enter()
		s.expect(target, Deduplicated, failingAfter(s.move, errBroken), "", 7, 8)
		restore := func() { s.change(func(sandbox *store.Sandbox) { sandbox.Route.Generation++; sandbox.Timeline++ }) }
		s.expect(target, Deduplicated, failingAfter(restore, errBroken), fault.SandboxRestored, 8)
	})
}

func TestW6ACallWaitsForATransition(t *testing.T) {
	play(t, func(s scene) {
		s.change(func(sandbox *store.Sandbox) { sandbox.State = store.Saving })
		time.AfterFunc(time.Minute, s.move)
		s.expect(s.enter(), Once, nil, "", 8)
	})
}

func TestW7ALateRejectionLeavesANewerEntry(t *testing.T) {
	play(t, func(s scene) {
		early, late := s.enter(), s.enter()
		s.move()
		s.expect(early, Repeatable, failing(errStale), "", 7, 8)
		s.change(func(sandbox *store.Sandbox) { sandbox.State = store.Paused })
		s.expect(late, Repeatable, failing(errStale), fault.SandboxPaused, 7)
		if target := s.enter(); !target.cached || target.Sandbox.Route.Generation != 8 {
			s.t.Errorf("the rejection of 7 has left %s, cached: %t", target.Sandbox.Route, target.cached)
		}
	})
}

func TestW7ARepairDoesNotExtendTheAuthorisation(t *testing.T) {
	play(t, func(s scene) {
		target, outsider := s.enter(), admin
		outsider.Tenant = "another"
		time.Sleep(cacheLifetime - time.Second)
		s.move()
		s.expect(target, Repeatable, failing(errStale), "", 7, 8)
		if repaired := s.enter(); !repaired.cached || repaired.Sandbox.Route.Generation != 8 {
			s.t.Fatalf("the repair has left %s, cached: %t", repaired.Sandbox.Route, repaired.cached)
		}
		time.Sleep(time.Second)
		if _, err := s.Enter(s.t.Context(), outsider, "sbx"); !fault.Is(err, fault.NotFound) {
			s.t.Errorf("a key that may no longer use the sandbox got %v", err)
		}
	})
}

func TestW8AReviewLeavesTimeForTheAnswerToACallThatCannotBeRepeated(t *testing.T) {
	for wait, code := range map[time.Duration]fault.Code{answerPatience / 2: "", 2 * answerPatience: fault.OutcomeUnknown} {
		play(t, func(s scene) {
			target := s.enter()
			s.move()
			err := target.Do(s.t.Context(), Once, func(ctx context.Context, link Link) error {
				if link.route.Generation == 8 {
					return nil
				}
				time.Sleep(wait)
				if s.must(s.ReviewLeases(ctx)); ctx.Err() != nil {
					return connect.NewError(connect.CodeCanceled, ctx.Err())
				}
				return errStale
			})
			if (err != nil || code != "") && !fault.Is(err, code) {
				s.t.Errorf("a refusal after %s gave %v, want %q", wait, err, code)
			}
		})
	}
}
