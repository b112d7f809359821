package policy

import (
	"errors"
	"fmt"

	"github.com/writ-sandbox/writ/internal/authority/condition"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// conditions are a policy's compiled `when`s, by their text.
type conditions map[string]*condition.Condition

func (c conditions) add(when string) (err error) {
	if when != "" && c[when] == nil {
		c[when], err = condition.Compile(when)
	}
	return err
}

func (c conditions) decode(n *document.Node) string {
	if err := c.add(n.Name()); err != nil {
		n.Failf("%v", err)
	}
	return n.Text()
}

// situation evaluates each condition at most once, for one set of labels.
type situation struct {
	run      condition.Run
	compiled conditions
	outcomes map[string]error // nil if it holds
}

var errFalse = errors.New("is false")

func (c conditions) given(labels []string, metadata map[string]string) situation {
	return situation{run: condition.Run{Labels: labels, Metadata: metadata}, compiled: c, outcomes: map[string]error{}}
}

// check returns nil, errFalse, or why the condition has no value.
func (s situation) check(when string) error {
	outcome, known := s.outcomes[when]
	if known || when == "" {
		return outcome
	}
	if holds, err := s.compiled[when].Holds(s.run); err != nil {
		outcome = fmt.Errorf("cannot be evaluated: %.100q", err.Error())
	} else if !holds {
		outcome = errFalse
	}
	s.outcomes[when] = outcome
	return outcome
}

// holds is for what grants: a condition with no value is false.
func (s situation) holds(when string) bool { return s.check(when) == nil }

// mayHold is for what denies: a condition with no value is true.
func (s situation) mayHold(when string) bool { return !errors.Is(s.check(when), errFalse) }

// explain says why a condition does not hold.
func (s situation) explain(when string) string {
	return fmt.Sprintf("when `%.300s` %v with the labels %.40v", when, s.check(when), s.run.Labels[:min(len(s.run.Labels), MaxLabels)])
}
