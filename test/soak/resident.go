//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/client"
)

// resident keeps one sandbox, with a terminal and a watcher, in use for a whole phase. It takes another only if that is lost.
type resident struct {
	*soak
	tenant *tenant
	// budgeted has each request paid for at the control plane.
	budgeted bool
	box      atomic.Pointer[box]
	// served is when its terminal last answered, in nanoseconds.
	served atomic.Int64
}

// typingGap is the time between the calls of a sandbox's user, beside those of its agent.
const typingGap = 100 * time.Millisecond

// habit is an operation, with how often it is chosen.
type habit struct {
	weight    int
	operation func() error
}

func (r *resident) live(ctx context.Context) {
	for ctx.Err() == nil {
		var requests *int64
		if r.budgeted {
			requests = new(int64(1 << 40))
		}
		b, err := r.open(r.tenant, requests)
		if err == nil {
			r.inhabit(ctx, b)
			err = b.delete()
		}
		if err != nil {
			rest(ctx, time.Second)
		}
	}
}

// equip starts the sandbox's server, and takes the snapshot that a recovery goes back to.
func (b *box) equip() (token client.PortToken, err error) {
	err = b.do("start a server", func(ctx context.Context) error {
		_, err := b.api().Exec(ctx, b.id, client.ExecRequest{Argv: []string{probe, "serve"}, Background: true})
		if err == nil {
			_, err = b.exec(ctx, client.StepChoice{}, "sh", "-c", "until grep -q ':1F40 .* 0A ' /proc/net/tcp; do sleep 0.05; done")
		}
		if err == nil {
			token, err = b.api().CreatePortToken(ctx, b.id, 8000, client.PortTokenRequest{TTLSeconds: 6 * 3600})
		}
		if err == nil {
			_, err = b.api().CreateSnapshot(ctx, b.id)
		}
		return err
	})
	return token, err
}

func (r *resident) inhabit(ctx context.Context, b *box) {
	token, err := b.equip()
	if err != nil {
		return
	}
	r.box.Store(b)
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	t, w := &terminal{box: b}, &watcher{box: b}
	defer t.close()
	defer w.close()
	stranger := r.tenants[(slices.Index(r.tenants, r.tenant)+1)%len(r.tenants)]
	var lanes sync.WaitGroup
	for gap, habits := range map[time.Duration][]habit{typingGap: {
		{480, func() error { return r.noteService(t.typeLine()) }},
		{330, b.readMarker},
		{130, func() error { return b.callPort(token.Token) }},
		{50, func() error { return b.intrude(stranger) }},
		{10, b.runCommand},
	}, 0: {
		{800, w.churn},
		{150, func() error { _, err := b.callInStep(r.name(), 4000); return err }},
		{44, b.runInStep},
		{6, b.revokeBusyStep},
	}} {
		random := r.random()
		lanes.Go(func() {
			for rest(ctx, gap) && ctx.Err() == nil {
				if !r.goesOn(ctx, choose(random, habits)()) {
					leave()
				}
			}
		})
	}
	lanes.Wait()
}

func (r *resident) noteService(err error) error {
	if err == nil {
		r.served.Store(time.Now().UnixNano())
	}
	return err
}

// goesOn waits a little after a failure, and is false once the sandbox is lost.
func (r *resident) goesOn(ctx context.Context, err error) bool {
	if client.ErrorCode(err) == "sandbox_ended" {
		r.tally.note("sandbox lost")
		return false
	}
	return err == nil || errors.Is(err, errCut) || rest(ctx, 200*time.Millisecond)
}

func choose(random *rand.Rand, habits []habit) func() error {
	total := 0
	for _, h := range habits {
		total += h.weight
	}
	i := 0
	for left := random.IntN(total); left >= habits[i].weight; i++ {
		left -= habits[i].weight
	}
	return habits[i].operation
}
