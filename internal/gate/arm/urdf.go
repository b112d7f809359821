package arm

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/golang/geo/r3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxURDF = 4 << 20

type urdf struct {
	XMLName xml.Name    `xml:"robot"`
	Links   []urdfLink  `xml:"link"`
	Joints  []urdfJoint `xml:"joint"`
	unexpanded
}

// unexpanded finds what xacro would have replaced.
type unexpanded struct {
	Others []struct{ XMLName xml.Name } `xml:",any"`
}

type urdfLink struct {
	Name       string     `xml:"name,attr"`
	Visuals    []struct{} `xml:"visual"`
	Collisions []struct {
		Origin urdfOrigin `xml:"origin"`
		Sphere *urdfRound `xml:"geometry>sphere"`
		// A cylinder is taken for the capsule around it.
		Cylinder *urdfRound `xml:"geometry>cylinder"`
		Capsule  *urdfRound `xml:"geometry>capsule"`
		Box      *struct {
			Size triple `xml:"size,attr"`
		} `xml:"geometry>box"`
	} `xml:"collision"`
	unexpanded
}

type urdfRound struct {
	Radius decimal `xml:"radius,attr"`
	Length decimal `xml:"length,attr"`
}

type urdfOrigin struct {
	XYZ triple `xml:"xyz,attr"`
	RPY triple `xml:"rpy,attr"`
}

func (o urdfOrigin) pose() pose { return poseOf(r3.Vector(o.XYZ), r3.Vector(o.RPY)) }

type urdfEnd struct {
	Link string `xml:"link,attr"`
}

type urdfJoint struct {
	Name   string     `xml:"name,attr"`
	Type   string     `xml:"type,attr"`
	Parent urdfEnd    `xml:"parent"`
	Child  urdfEnd    `xml:"child"`
	Origin urdfOrigin `xml:"origin"`
	Axis   *struct {
		XYZ triple `xml:"xyz,attr"`
	} `xml:"axis"`
	Limit struct {
		Lower    decimal `xml:"lower,attr"`
		Upper    decimal `xml:"upper,attr"`
		Velocity decimal `xml:"velocity,attr"`
	} `xml:"limit"`
	Mimic *struct{} `xml:"mimic"`
	unexpanded
}

type decimal float64

func (d *decimal) UnmarshalText(text []byte) error {
	value, err := strconv.ParseFloat(string(bytes.TrimSpace(text)), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return fmt.Errorf("%.40q is not a number", text)
	}
	*d = decimal(value)
	return nil
}

type triple r3.Vector

func (t *triple) UnmarshalText(text []byte) error {
	words := bytes.Fields(text)
	if len(words) != 3 {
		return fmt.Errorf("%.60q is not three numbers", text)
	}
	for i, into := range []*float64{&t.X, &t.Y, &t.Z} {
		if err := (*decimal)(into).UnmarshalText(words[i]); err != nil {
			return err
		}
	}
	return nil
}

func parseURDF(data []byte) (*urdf, error) {
	if len(data) > maxURDF {
		return nil, fmt.Errorf("it is larger than %d MiB", maxURDF>>20)
	}
	decoder := xml.NewDecoder(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop)))
	// By now it is UTF-8, or differs from that only in ways that the decoder refuses.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var robot urdf
	if err := decoder.Decode(&robot); err != nil {
		line, _ := decoder.InputPos()
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	others := robot.Others
	for _, link := range robot.Links {
		others = append(others, link.Others...)
	}
	for _, joint := range robot.Joints {
		others = append(others, joint.Others...)
	}
	for _, element := range others {
		if strings.Contains(element.XMLName.Space, "xacro") {
			return nil, fmt.Errorf("it has xacro:%.40s; expand it with xacro first", element.XMLName.Local)
		}
	}
	return &robot, nil
}

// capsules enclose a link's collision shapes.
func (l urdfLink) capsules() ([]Capsule, error) {
	var capsules []Capsule
	for _, shape := range l.Collisions {
		var half r3.Vector
		var radius float64
		switch {
		case shape.Sphere != nil:
			radius = float64(shape.Sphere.Radius)
		case shape.Cylinder != nil:
			half.Z, radius = float64(shape.Cylinder.Length)/2, float64(shape.Cylinder.Radius)
		case shape.Capsule != nil:
			half.Z, radius = float64(shape.Capsule.Length)/2, float64(shape.Capsule.Radius)
		case shape.Box != nil:
			corner := r3.Vector(shape.Box.Size).Mul(0.5)
			half = [...]r3.Vector{{X: corner.X}, {Y: corner.Y}, {Z: corner.Z}}[corner.LargestComponent()]
			radius = corner.Distance(half)
		default:
			return nil, fmt.Errorf("link %.64q collides as a mesh, which is not read; give it capsules under shapes", l.Name)
		}
		if radius <= 0 {
			return nil, fmt.Errorf("link %.64q has a collision shape with no size", l.Name)
		}
		origin := shape.Origin.pose()
		capsules = append(capsules, origin.carry(Capsule{half.Mul(-1), half, radius}))
	}
	return capsules, nil
}

func (j urdfJoint) moving(origin pose) (Joint, error) {
	joint := Joint{
		Name: j.Name, Min: float64(j.Limit.Lower), Max: float64(j.Limit.Upper), Velocity: float64(j.Limit.Velocity),
		prismatic: j.Type == "prismatic", origin: origin, axis: unmoved.x,
	}
	if j.Axis != nil {
		joint.axis = r3.Vector(j.Axis.XYZ).Normalize()
	}
	if j.Type == "continuous" {
		joint.Min, joint.Max = math.Inf(-1), math.Inf(1)
	}
	switch {
	case j.Type != "revolute" && j.Type != "continuous" && !joint.prismatic:
		return joint, fmt.Errorf("joint %.64q is %.20q, not revolute, continuous, prismatic or fixed", j.Name, j.Type)
	case j.Mimic != nil:
		return joint, fmt.Errorf("joint %.64q mimics another, which only a tool's joints may", j.Name)
	case joint.axis.Norm() == 0:
		return joint, fmt.Errorf("joint %.64q has no axis", j.Name)
	case joint.Min >= joint.Max || joint.Velocity <= 0:
		return joint, fmt.Errorf("joint %.64q needs a limit with a velocity, and lower below upper", j.Name)
	}
	return joint, nil
}
