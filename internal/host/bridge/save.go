package bridge

import (
	"context"
	"errors"
	"os"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// savePatience is how long a guest's kernel may take to save itself before it is killed.
const savePatience = 15 * time.Minute

var errLate = connect.NewError(connect.CodeAborted, errors.New("a later lifecycle operation has taken over"))

// Save writes a snapshot's parts. A hold outlasts a failure too, since only the control plane knows whether it is still wanted.
func (b *Bridge) Save(_ context.Context, request *pb.SaveRequest) (_ *pb.HostSaveResponse, err error) {
	b.lifecycle.Lock()
	defer b.lifecycle.Unlock()
	s := b.steps.Load()
	if s == nil || request.GetHold() && (request.GetTurn() <= b.activatedTurn || request.GetTurn() < b.heldTurn) {
		return nil, errLate
	}
	defer time.AfterFunc(savePatience, func() { b.config.End("its kernel did not finish a snapshot") }).Stop()
	if request.GetHold() {
		b.heldTurn = request.GetTurn()
		b.door.hold()
	}
	if !b.frozen {
		s.thawed.Lock()
		b.frozen = true
		err = b.config.Freezer.Freeze()
	}
	if b.door.isHeld() {
		// Nothing is sent after this, so what the steps have used is final.
		b.door.stopTraffic()
	} else {
		defer b.thawLocked()
	}
	if err == nil {
		err = b.saveState(s)
	}
	if err == nil {
		err = b.config.Freezer.Save(b.config.SaveDir)
	}
	return &pb.HostSaveResponse{}, err
}

func (b *Bridge) thawLocked() {
	if b.frozen {
		if err := b.config.Freezer.Thaw(); err != nil {
			b.config.End("its kernel did not run again after a snapshot")
		}
		b.frozen = false
		b.steps.Load().thawed.Unlock()
	}
	b.door.reopen()
}

func (b *Bridge) saveState(s *steps) error {
	used, err := s.gateway.Used(standing)
	if err != nil {
		return err
	}
	state := &pb.HostState{Marker: b.config.Heritage.GetMarker(), Names: s.gateway.Names(), Steps: s.describe(), StandingUsed: used}
	for _, step := range state.GetSteps() {
		if step.Used, err = s.gateway.Used(step.GetStep()); err != nil {
			return err
		}
		step.Ended = step.GetEnded() || step.GetUsed() == nil
	}
	data, err := proto.Marshal(state)
	if err != nil {
		return err
	}
	file, err := b.config.SaveDir.OpenFile(layout.PartHost, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// describe lists the steps that are open or have lately ended.
func (s *steps) describe() (all []*pb.StepState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, st := range s.known {
		if st.settled() {
			all = append(all, &pb.StepState{Step: id, InitPid: st.initPID, Ended: st.deadline.IsZero()})
		}
	}
	return all
}
