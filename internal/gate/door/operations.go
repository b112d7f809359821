package door

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

const (
	maxID          = 512
	maxSubscribers = 64
)

func invalid(format string, args ...any) *pilot.Refusal {
	return &pilot.Refusal{Result: *rosbridge.Failure(rosbridge.InvalidGoal, format, args...), Denial: pilot.CodeInvalidGoal}
}

func notGranted(format string, args ...any) *pilot.Refusal {
	refusal := invalid(format, args...)
	refusal.Denial = capability.CodeNotGranted
	return refusal
}

// absolute resolves a name as ROS does in the root namespace.
func absolute(name string) string { return "/" + strings.TrimPrefix(name, "/") }

// obey passes nothing on as it came: the controller gets only what the pilot writes.
func (a *agent) obey(m rosbridge.Message) *pilot.Refusal {
	controller := a.pilot.Controller
	switch {
	case len(m.ID) > maxID:
		return invalid("an id is at most %d bytes", maxID)
	case m.Op == rosbridge.Subscribe && !slices.Contains(controller.Topics, absolute(m.Topic)) && absolute(m.Topic) != Notices:
		return notGranted("the topics that pass are %s and %s", strings.Join(controller.Topics, ", "), Notices)
	case m.Op == rosbridge.Subscribe:
		return a.subscribe(m)
	case m.Op == rosbridge.Unsubscribe:
		a.unsubscribe(m)
	case m.Op == rosbridge.SendGoal && absolute(m.Action) == controller.Action:
		return a.start(m)
	case m.Op != rosbridge.CancelGoal:
		return notGranted("only goals for %s pass, and subscriptions", controller.Action)
	case string(m.ID) == a.goalID:
		a.pilot.Stop(a.move, pilot.Canceled)
	}
	return nil
}

func (a *agent) start(m rosbridge.Message) *pilot.Refusal {
	// Only these outlive the call.
	goal := rosbridge.Message{ID: m.ID, Action: m.Action}
	move, refusal := a.pilot.Start(a.ctx, a.seat, m.Args, pilot.Agent{
		WantsFeedback: m.Feedback,
		Feedback: func(values json.RawMessage) {
			a.offer(rosbridge.Message{Op: rosbridge.Feedback, ID: goal.ID, Action: goal.Action, Values: values})
		},
		Result: func(status int, result rosbridge.Result) { a.answer(goal, status, result) },
	})
	if refusal == nil {
		a.move, a.goalID = move, string(m.ID)
	}
	return refusal
}

// answer says true for result whatever the status, as rosbridge does once an action server has answered.
func (a *agent) answer(goal rosbridge.Message, status int, result rosbridge.Result) {
	if result.Reason != "" {
		a.notify("%s", result.Reason)
	}
	a.send(rosbridge.Message{Op: rosbridge.ActionResult, ID: goal.ID, Action: goal.Action, Status: status, Result: new(true), Values: rosbridge.Encode(result)})
}

func (a *agent) refuse(m rosbridge.Message, refusal *pilot.Refusal) {
	denial := a.pilot.Observe(a.seat, ledger.Denial, fmt.Sprintf("%.32s", m.Op))
	denial.Code, denial.Reason, denial.Path = refusal.Denial, refusal.Reason, fmt.Sprintf("%.128s", m.Topic+m.Service+m.Action)
	if m.Op == rosbridge.SendGoal && absolute(m.Action) == a.pilot.Controller.Action {
		denial.Method, denial.Path = pilot.Motion, ""
	}
	_ = a.pilot.Record(denial) // one that comes too fast is counted
	if m.Action, m.Service = fmt.Sprintf("%.256s", m.Action), fmt.Sprintf("%.256s", m.Service); len(m.ID) > maxID {
		m.ID = nil
	}
	switch m.Op {
	case rosbridge.SendGoal:
		a.answer(m, rosbridge.Aborted, refusal.Result)
	case rosbridge.CallService:
		a.send(rosbridge.Message{Op: rosbridge.ServiceResponse, ID: m.ID, Service: m.Service, Result: new(false), Values: rosbridge.Encode(refusal.Reason)})
	default:
		// rosbridge would send a status, on which roslibpy raises an exception.
		a.notify("%s %s is refused: %s", denial.Method, denial.Path, refusal.Reason)
	}
}

func (a *agent) subscribe(m rosbridge.Message) *pilot.Refusal {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.subscriptions[absolute(m.Topic)]
	if s == nil {
		s = &subscription{every: map[string]time.Duration{}}
		a.subscriptions[absolute(m.Topic)] = s
	}
	if len(s.every) >= maxSubscribers {
		return notGranted("a connection has at most %d subscriptions to a topic", maxSubscribers)
	}
	s.name, s.every[string(m.ID)] = m.Topic, rosbridge.Seconds(min(m.ThrottleRate/1e3, time.Hour.Seconds()))
	return nil
}

func (a *agent) unsubscribe(m rosbridge.Message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.subscriptions[absolute(m.Topic)]; s != nil && m.ID != nil {
		delete(s.every, string(m.ID))
	} else {
		delete(a.subscriptions, absolute(m.Topic))
	}
}
