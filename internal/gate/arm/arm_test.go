package arm_test

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/golang/geo/r3"
	"golang.org/x/text/encoding/unicode"

	"github.com/writ-sandbox/writ/internal/gate/arm"
	"github.com/writ-sandbox/writ/internal/gate/gatetest"
)

func ur5e(t *testing.T) *arm.Description {
	t.Helper()
	read := func(name string) ([]byte, error) { return os.ReadFile(filepath.Join("../../../deploy/arms", name)) }
	data, _ := read("ur5e.yaml")
	d, err := arm.Parse(data, read)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func parse(description, urdf string) (*arm.Description, error) {
	return arm.Parse([]byte(description), func(string) ([]byte, error) { return []byte(urdf), nil })
}

func TestTheUR5eAgreesWithItsPublishedDHParameters(t *testing.T) {
	d, random := ur5e(t), rand.New(rand.NewPCG(1, 1))
	table := [6][3]float64{{0, .1625, math.Pi / 2}, {-.425, 0, 0}, {-.3922, 0, 0}, {0, .1333, math.Pi / 2}, {0, .0997, -math.Pi / 2}, {0, .0996, 0}}
	for range 100 {
		pose := make([]float64, 6)
		var p r3.Vector
		for i := 5; i >= 0; i-- {
			pose[i] = random.NormFloat64() * 2
			sin, cos := math.Sincos(table[i][2])
			p = r3.Vector{X: p.X + table[i][0], Y: cos*p.Y - sin*p.Z, Z: sin*p.Y + cos*p.Z + table[i][1]}
			sin, cos = math.Sincos(pose[i])
			p.X, p.Y = cos*p.X-sin*p.Y, sin*p.X+cos*p.Y
		}
		if got := d.Flange(pose, pose).From; got.Distance(r3.Vector{X: -p.X, Y: -p.Y, Z: p.Z}) > 1e-8 {
			t.Fatalf("at %v the flange is at %v, and by the table at %v", pose, got, p)
		}
	}
}

func TestSpeedsAndTheBoundOnAccelerationHold(t *testing.T) {
	const h = 1e-4
	random := rand.New(rand.NewPCG(2, 2))
	for _, d := range []*arm.Description{ur5e(t), gatetest.Boom()} {
		for range 500 {
			var q, v, a, absV, absA [6]float64
			for i := range d.Chain {
				q[i], v[i], a[i] = d.Joints[i].Max*random.Float64(), random.NormFloat64(), random.NormFloat64()*float64(random.IntN(2))
				absV[i], absA[i] = math.Abs(v[i]), math.Abs(a[i])
			}
			after := func(time float64) []arm.Placed {
				moved := q
				for i := range moved {
					moved[i] += v[i]*time + a[i]*time*time/2
				}
				return d.Place(moved[:], v[:], nil)
			}
			before, now, later := after(-h), after(0), after(h)
			for i, body := range now {
				speed, acceleration := later[i].To.Distance(before[i].To)/(2*h), later[i].To.Add(before[i].To).Sub(body.To.Mul(2)).Norm()/(h*h)
				if speed > body.Speed+1e-6 || (body.Radius == 0 && speed < body.Speed-1e-6) || acceleration > d.MostAcceleration(absV[:], absA[:])+1e-6 {
					t.Fatalf("%s has %g m/s and %g m/s², against %g and %g", d.Bodies[i].Link, speed, acceleration, body.Speed, d.MostAcceleration(absV[:], absA[:]))
				}
			}
		}
	}
}

func TestFilesAreReadAsTheyAreSaved(t *testing.T) {
	wide := func(text string) string {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(text, "<robot", `<?xml version="1.0" encoding="UTF-16"?><robot`, 1))
		return text
	}
	for _, save := range []func(string) string{wide, strings.NewReplacer("\n", "\r\n").Replace, func(text string) string { return "\ufeff" + text }} {
		if d, err := parse(save(gatetest.Description), save(gatetest.URDF)); err != nil || !reflect.DeepEqual(d, gatetest.Boom()) {
			t.Errorf("%.20q: %v", save(gatetest.URDF), err)
		}
	}
}

func TestWhatCannotBeCheckedIsRefused(t *testing.T) {
	const sphere = `<sphere radius="0.05"/>`
	for _, c := range [][3]string{
		{sphere, `<mesh filename="a.stl"/>`, `"column" collides as a mesh`},
		{`<collision><geometry>` + sphere + `</geometry></collision>`, ``, `"column" has no collision shape`},
		{`radius="0.05"`, `radius="0"`, "no size"},
		{`radius="0.05"`, `radius="${r}"`, `line 3: "${r}" is not a number`},
		{`xyz="0.5 0 0"`, `xyz="0,5 0 0"`, "not a number"},
		{`xyz="0.5 0 0"`, `xyz="NaN 0 0"`, "not a number"},
		{`xyz="0.5 0 0"`, `xyz="0.5 0"`, "not three numbers"},
		{`<origin xyz="0.5 0 0"/>`, `<xacro:insert_block name="origin"/>`, "expand it with xacro"},
		{`xyz="0 0 1"`, `xyz="0 0 0"`, "no axis"},
		{` velocity="2"`, ``, "needs a limit"},
		{`"prismatic"`, `"floating"`, "not revolute"},
		{`<axis`, `<mimic joint="slide"/><axis`, "mimics"},
		{`<parent link="column"/>`, `<parent link="base"/>`, `"turn" moves, and is not between`},
		{`<parent link="base"/>`, `<parent link="boom"/>`, "one tree"},
		{`<link name="base"/>`, `<link name="base"/><link name="loose"/>`, "one tree"},
		{`</robot>`, ``, "unexpected EOF"},
		{"link: boom", "link: tip", `no link "tip"`},
		{"name: finger", "name: turn", "two joints"},
		{"braking: {acceleration: 4, jerk: 40}", "", "braking: is required"},
		{"jerk: 40", "jerk: 0", "above 0"},
		{"jerk: 40", "jerk: 40, joints: {elbow: {jerk: 1}}", "no such joint"},
		{"wrench: /wrench\n  limits: {service: /limit, max_speed: speed, max_force: force}", "", "nothing would hold a step to its max_force"},
		{"wrench: /wrench", "latency: 20", "such as 20ms"},
		{"urdf:", "version: 2\nurdf:", "not supported"},
	} {
		if _, err := parse(strings.Replace(gatetest.Description, c[0], c[1], 1), strings.Replace(gatetest.URDF, c[0], c[1], 1)); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s for %s: got %v, want %s", c[1], c[0], err, c[2])
		}
	}
	meshed := strings.Replace(gatetest.URDF, sphere, `<mesh filename="a.stl"/>`, 1)
	if d, err := parse(gatetest.Description+"shapes: {column: [{from: [0, 0, 0], radius: 0.05}]}", meshed); err != nil || !reflect.DeepEqual(d, gatetest.Boom()) {
		t.Errorf("shapes do not stand in for a mesh: %v", err)
	}
}
