package arm

import (
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/document"
)

// Controller has the ROS names of an arm's controller, and its timing.
type Controller struct {
	Action, JointStates string
	// Wrench is empty if the controller alone limits force.
	Wrench string
	// Topics are all that an agent may subscribe to.
	Topics []string
	Limits LimitService
	// Period is the control period. Latency is how long a state may take to come and a command to act.
	// StaleAfter is how long the gate goes on without a state.
	Period, Latency, StaleAfter time.Duration
}

// LimitService is a service that takes limits, with the names of its request's fields. Any may be empty.
type LimitService struct{ Service, MaxSpeed, MaxForce, PayloadMass string }

func decodeController(n *document.Node) Controller {
	n.OnlyFields([]string{"action", "joint_states", "wrench", "topics", "limits", "period", "latency", "stale_after"})
	c := Controller{
		Action: rosName(n.Get("action").Required()), JointStates: rosName(n.Get("joint_states").Required()), Wrench: rosName(n.Get("wrench")),
		Period:     decodeDuration(n.Get("period"), 2*time.Millisecond),
		Latency:    decodeDuration(n.Get("latency"), 20*time.Millisecond),
		StaleAfter: decodeDuration(n.Get("stale_after"), 100*time.Millisecond),
	}
	if limits := n.Get("limits"); limits.Given() {
		limits.OnlyFields([]string{"service", "max_speed", "max_force", "payload_mass"})
		c.Limits = LimitService{rosName(limits.Get("service").Required()), limits.Get("max_speed").Name(), limits.Get("max_force").Name(), limits.Get("payload_mass").Name()}
	}
	if c.Wrench == "" && c.Limits.MaxForce == "" {
		n.Failf("needs a wrench topic or limits with max_force, or nothing would hold a step to its max_force")
	}
	c.Topics = []string{c.JointStates}
	if c.Wrench != "" {
		c.Topics = append(c.Topics, c.Wrench)
	}
	for _, topic := range n.Get("topics").Items(maxShapes) {
		c.Topics = append(c.Topics, rosName(topic))
	}
	slices.Sort(c.Topics)
	c.Topics = slices.Compact(c.Topics)
	return c
}

func rosName(n *document.Node) string {
	if n.Given() && !strings.HasPrefix(n.Name(), "/") {
		n.Failf("must begin with /")
	}
	return n.Name()
}
