//go:build linux

package gate

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/lease"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	retryPause = 100 * time.Millisecond
	// longestPause between renewals lets a rotation of keys, which needs two, finish in time.
	longestPause = 2500 * time.Millisecond
)

// member is the gate's place in the fleet. But for its atomics, it belongs to the one goroutine that renews.
type member struct {
	enlistment                    *pb.ArmEnlistment
	session, renewal, keysVersion int64
	// term is the shortest lease that has been given.
	term      time.Duration
	dismissed chan error

	deadline atomic.Int64 // by lease.Now
	keys     atomic.Pointer[signing.KeySet]
}

func (m *member) left() time.Duration { return max(time.Duration(m.deadline.Load())-lease.Now(), 0) }

func (m *member) leased() bool { return m.left() > 0 }

// setKeys never goes back, since a replica may be behind.
func (m *member) setKeys(set *pb.KeySet) error {
	if set.GetVersion() <= m.keysVersion {
		return nil
	}
	keys, err := guard.DecodeKeys(set)
	if err == nil {
		m.keys.Store(&keys)
		m.keysVersion = set.GetVersion()
	}
	return err
}

// enlist ends every turn from before the session, since the control plane may have taken a fence for its end.
func (g *Gate) enlist(ctx context.Context) error {
	enlisted, err := g.arms.Enlist(ctx, g.member.enlistment)
	if err != nil {
		return err
	}
	if err := cmp.Or(g.pilot.End(ctx, enlisted.GetTurn(), pilot.LeaseLost), g.member.setKeys(enlisted.GetKeys())); err != nil {
		return err
	}
	g.member.session = enlisted.GetSession()
	return nil
}

// renew counts the lease from before it asks, so that it runs out here before it does for the control plane.
func (g *Gate) renew(ctx context.Context) error {
	m := &g.member
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(m.term/3, patience))
	defer cancel()
	if m.session == 0 {
		if err := g.enlist(ctx); err != nil {
			return err
		}
	}
	m.renewal++
	asked := lease.Now()
	answer, err := g.config.Control.Renew(ctx, &pb.RenewRequest{
		Session: m.session, Number: m.renewal, KeysVersion: m.keysVersion, HoldsMs: m.left().Milliseconds() + 1,
	})
	if connect.CodeOf(err) == connect.CodeAborted {
		m.session = 0
	}
	if err = cmp.Or(err, m.setKeys(answer.GetKeys())); err != nil {
		return err
	}
	// An arm takes no longer lease for a restart of the control plane, during which nobody could revoke it.
	term := time.Duration(answer.GetLeaseMs()) * time.Millisecond
	m.term = min(cmp.Or(m.term, term), term)
	m.deadline.Store(int64(asked + m.term))
	if chain := answer.GetCertificates(); len(chain) > 0 {
		return g.config.Control.Recertify(chain)
	}
	return nil
}

func (g *Gate) keepLease() {
	for wait := g.member.term / 4; pause(g.life, min(wait, longestPause)); {
		switch err := g.renew(g.life); {
		case err == nil || g.life.Err() != nil:
			wait = g.member.term / 4
		case connect.CodeOf(err) == connect.CodeUnauthenticated:
			g.member.dismissed <- err
			return
		default:
			if wait != retryPause {
				g.config.Log.Warn("cannot renew the lease; the arm stops when it runs out", "error", err)
			}
			g.config.Control.Reconnect()
			wait = retryPause
		}
	}
}
