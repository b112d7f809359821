package arm

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/golang/geo/r3"

	"github.com/writ-sandbox/writ/internal/authority/document"
)

const (
	maxDescription = 256 << 10
	maxShapes      = 32
	maxFigure      = 1e6
)

// Description is all that a gate knows of its arm.
type Description struct {
	Arm
	PayloadMass float64
	// PathTolerance is how far a link may stray from its path, and RestSpeed what a joint at rest may read.
	PathTolerance, RestSpeed float64
	Controller               Controller
}

// Parse reads a description, and has the URDF that it names read.
func Parse(data []byte, read func(urdf string) ([]byte, error)) (*Description, error) {
	return document.Read(data, maxDescription, func(n *document.Node) *Description {
		n.OnlyFields([]string{"version", "urdf", "shapes", "tool", "payload", "braking", "path_tolerance", "rest_speed", "controller"})
		if version := n.Get("version"); version.Given() && version.Text() != "1" {
			version.Unsupported()
		}
		d := &Description{
			PayloadMass:   n.Get("payload").Get("mass").Number(maxFigure),
			PathTolerance: cmp.Or(positive(n.Get("path_tolerance")), 0.01),
			RestSpeed:     cmp.Or(positive(n.Get("rest_speed")), 0.01),
			Controller:    decodeController(n.Get("controller").Required()),
		}
		fit, file := decodeFitting(n), n.Get("urdf").Required()
		var robot *urdf
		content, err := read(file.Name())
		if err == nil {
			robot, err = parseURDF(content)
		}
		if err == nil {
			d.Arm, err = assemble(robot, fit)
		}
		if err != nil {
			file.Failf("%v", err)
		}
		decodeBraking(n.Get("braking").Required(), d.Joints)
		return d
	})
}

// Margin is how far a link keeps from a boundary: as far as it may stray unnoticed, and then travel before braking takes hold.
func (d *Description) Margin(speed float64) float64 {
	return d.PathTolerance + speed*d.Controller.Latency.Seconds()
}

// Names returns those of the joints.
func (a *Arm) Names() []string {
	names := make([]string, len(a.Joints))
	for i, joint := range a.Joints {
		names[i] = joint.Name
	}
	return names
}

func decodeFitting(n *document.Node) fitting {
	tool, payload := n.Get("tool").Required(), n.Get("payload")
	tool.OnlyFields([]string{"link", "shapes", "joints"})
	payload.OnlyFields([]string{"mass", "shapes"})
	fit := fitting{
		shapes: map[string][]Capsule{}, toolLink: tool.Get("link").Required().Name(),
		tool: decodeCapsules(tool.Get("shapes")), payload: decodeCapsules(payload.Get("shapes")),
	}
	if payload.Given() {
		payload.Get("shapes").Required()
	}
	for _, link := range n.Get("shapes").Entries(document.MaxKeys) {
		fit.shapes[link.Key()] = decodeCapsules(link.Required())
	}
	for _, item := range tool.Get("joints").Items(MaxJoints) {
		tool.Get("shapes").Required()
		item.OnlyFields([]string{"name", "min", "max", "velocity"})
		joint := Joint{
			Name: item.Get("name").Required().Name(), Velocity: positive(item.Get("velocity").Required()),
			Min: signed(item.Get("min").Required()), Max: signed(item.Get("max").Required()),
		}
		if fit.toolJoints = append(fit.toolJoints, joint); joint.Min >= joint.Max {
			item.Failf("min must be below max")
		}
	}
	return fit
}

func decodeCapsules(n *document.Node) (capsules []Capsule) {
	for _, item := range n.Items(maxShapes) {
		item.OnlyFields([]string{"from", "to", "radius"})
		capsule := Capsule{From: decodePoint(item.Get("from").Required()), Radius: positive(item.Get("radius").Required())}
		if capsule.To = capsule.From; item.Get("to").Given() {
			capsule.To = decodePoint(item.Get("to"))
		}
		capsules = append(capsules, capsule)
	}
	return capsules
}

func decodePoint(n *document.Node) r3.Vector {
	items := n.Items(3)
	if len(items) != 3 {
		n.Failf("must be [x, y, z], in metres")
		return r3.Vector{}
	}
	return r3.Vector{X: signed(items[0]), Y: signed(items[1]), Z: signed(items[2])}
}

func decodeBraking(n *document.Node, joints []Joint) {
	n.OnlyFields([]string{"acceleration", "jerk", "joints"})
	acceleration, jerk := positive(n.Get("acceleration").Required()), positive(n.Get("jerk").Required())
	for i := range joints {
		own := n.Get("joints").Get(joints[i].Name)
		own.OnlyFields([]string{"acceleration", "jerk"})
		joints[i].Acceleration, joints[i].Jerk = cmp.Or(positive(own.Get("acceleration")), acceleration), cmp.Or(positive(own.Get("jerk")), jerk)
	}
	for _, own := range n.Get("joints").Entries(MaxJoints) {
		if !slices.ContainsFunc(joints, func(joint Joint) bool { return joint.Name == own.Key() }) {
			own.Failf("the arm has no such joint")
		}
	}
}

// positive returns 0 if the node is absent.
func positive(n *document.Node) float64 {
	number := n.Number(maxFigure)
	if n.Given() && number == 0 {
		n.Failf("must be above 0")
	}
	return number
}

func signed(n *document.Node) float64 {
	number, err := strconv.ParseFloat(n.Text(), 64)
	if err != nil || !(math.Abs(number) <= maxFigure) {
		n.Failf("%.40q is not a number", n.Text())
	}
	return number
}

func decodeDuration(n *document.Node, otherwise time.Duration) time.Duration {
	if !n.Given() {
		return otherwise
	}
	duration, err := time.ParseDuration(n.Text())
	if err != nil || duration <= 0 || duration > 10*time.Second {
		n.Failf("must be a time such as 20ms, above 0 and at most 10s")
	}
	return duration
}
