//go:build linux

package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// service is the pb.GateServiceHandler.
type service struct{ *Gate }

var errNoLease = connect.NewError(connect.CodeUnavailable, errors.New("the gate has no lease"))

// verify accepts a grant for some turn at this arm, and at no other.
func (s service) verify(token string, purpose grant.Purpose) (grant.Grant, error) {
	keys := s.member.keys.Load()
	if keys == nil {
		return grant.Grant{}, errNoLease
	}
	granted, err := grant.Verify(*keys, token, purpose, time.Now())
	if err != nil || granted.Step == "" || granted.Route != grant.ArmRoute(s.config.Name, granted.Route.Generation) {
		return grant.Grant{}, connect.NewError(connect.CodePermissionDenied, identity.ErrDeny)
	}
	return granted, nil
}

// awaitLease covers the moment between a gate's enlisting, from when it is called, and its first renewal.
func (s service) awaitLease(ctx context.Context) error {
	for !s.member.leased() {
		if !pause(ctx, 10*time.Millisecond) {
			return errNoLease
		}
	}
	return nil
}

func (s service) Hold(ctx context.Context, request *pb.Holding) (*pb.ArmHeld, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.awaitLease(ctx); err != nil {
		return nil, err
	}
	granted, err := s.verify(request.GetGrant(), grant.Holding)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	terms := pilot.Terms{
		Turn: granted.Route.Generation, Revision: granted.Terms.Revision, Step: granted.Step, Deadline: now.Add(granted.Terms.Remaining(now)),
		Secret: string(request.GetCredentials()[capability.ArmHost(s.config.Name)].GetValue()),
	}
	if terms.Envelopes, err = s.envelopesIn(granted.Terms.Authority); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	return &pb.ArmHeld{}, explain(s.pilot.Hold(ctx, terms))
}

// envelopesIn puts those with more force first, since the first that holds a motion is the one that it is watched by.
func (s service) envelopesIn(authority capability.Authority) (envelopes []motion.Envelope, err error) {
	for _, c := range authority.Envelopes() {
		if c.Arm == s.config.Name && err == nil {
			var envelope motion.Envelope
			envelope, err = motion.Prepare(c)
			envelopes = append(envelopes, envelope)
		}
	}
	slices.SortStableFunc(envelopes, func(a, b motion.Envelope) int { return cmp.Compare(b.MaxForce, a.MaxForce) })
	return envelopes, err
}

func (s service) Release(ctx context.Context, request *pb.ArmRelease) (*pb.ArmReleased, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.member.keys.Load() == nil {
		_ = s.awaitLease(ctx) // verify says so
	}
	granted, err := s.verify(request.GetGrant(), grant.Steps)
	if err != nil {
		return nil, err
	}
	if err = s.pilot.End(ctx, granted.Route.Generation, request.GetCause()); err == nil {
		err = s.journal.flush(ctx)
	}
	return &pb.ArmReleased{}, explain(err)
}

func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pilot.ErrEnded):
		return connect.NewError(connect.CodeFailedPrecondition, err)
	}
	return connect.NewError(connect.CodeUnavailable, err)
}
