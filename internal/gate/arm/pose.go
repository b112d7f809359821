package arm

import (
	"math"

	"github.com/golang/geo/r3"
)

// pose is a frame's axes and origin, as its parent sees them.
type pose struct{ x, y, z, at r3.Vector }

var unmoved = pose{x: r3.Vector{X: 1}, y: r3.Vector{Y: 1}, z: r3.Vector{Z: 1}}

func (p *pose) turn(v r3.Vector) r3.Vector { return p.x.Mul(v.X).Add(p.y.Mul(v.Y)).Add(p.z.Mul(v.Z)) }

func (p *pose) then(child pose) pose {
	return pose{p.turn(child.x), p.turn(child.y), p.turn(child.z), p.at.Add(p.turn(child.at))}
}

func (p *pose) carry(c Capsule) Capsule {
	return Capsule{p.at.Add(p.turn(c.From)), p.at.Add(p.turn(c.To)), c.Radius}
}

// rotation turns about an axis of length one.
func rotation(axis r3.Vector, angle float64) pose {
	sin, cos := math.Sincos(angle)
	turn := func(v r3.Vector) r3.Vector {
		return v.Mul(cos).Add(axis.Cross(v).Mul(sin)).Add(axis.Mul(axis.Dot(v) * (1 - cos)))
	}
	return pose{x: turn(unmoved.x), y: turn(unmoved.y), z: turn(unmoved.z)}
}

// poseOf takes a URDF's xyz, and its roll, pitch and yaw about fixed axes.
func poseOf(xyz, rpy r3.Vector) pose {
	p := rotation(unmoved.z, rpy.Z)
	p = p.then(rotation(unmoved.y, rpy.Y))
	p = p.then(rotation(unmoved.x, rpy.X))
	p.at = xyz
	return p
}
