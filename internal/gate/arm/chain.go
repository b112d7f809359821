package arm

import (
	"errors"
	"fmt"
	"slices"
)

// MaxJoints bounds an arm's joints, with its tool's.
const MaxJoints = 32

// fitting is what a description adds to a URDF.
type fitting struct {
	// shapes replace links' own.
	shapes        map[string][]Capsule
	toolLink      string
	tool, payload []Capsule
	toolJoints    []Joint
}

// assembly walks a URDF's tree from its root.
type assembly struct {
	fitting
	arm      Arm
	links    map[string]urdfLink
	children map[string][]urdfJoint
	// toTool has the links from the root to the tool.
	toTool map[string]bool
	flange Body
}

func assemble(robot *urdf, fit fitting) (Arm, error) {
	a := assembly{fitting: fit, links: map[string]urdfLink{}, children: map[string][]urdfJoint{}, toTool: map[string]bool{}}
	root, err := a.index(robot)
	if err == nil {
		err = a.visit(root, -1, unmoved, false, false)
	}
	if err != nil {
		return Arm{}, err
	}
	a.arm.Chain = len(a.arm.Joints)
	a.arm.Joints, a.arm.Bodies = append(a.arm.Joints, fit.toolJoints...), append(a.arm.Bodies, a.flange)
	if a.arm.Chain == 0 || len(a.arm.Joints) > MaxJoints {
		return Arm{}, fmt.Errorf("an arm has 1 to %d joints between its base and the tool's link", MaxJoints)
	}
	for i, joint := range a.arm.Joints {
		if slices.ContainsFunc(a.arm.Joints[:i], func(other Joint) bool { return other.Name == joint.Name }) {
			return Arm{}, fmt.Errorf("two joints are named %.64q", joint.Name)
		}
	}
	a.arm.finish()
	return a.arm, nil
}

func (a *assembly) index(robot *urdf) (root string, err error) {
	for _, link := range robot.Links {
		if _, twice := a.links[link.Name]; twice {
			return "", fmt.Errorf("two links are named %.64q", link.Name)
		}
		a.links[link.Name] = link
	}
	parents, named := map[string]string{}, []string{a.toolLink}
	for _, joint := range robot.Joints {
		if _, twice := parents[joint.Child.Link]; twice {
			return "", fmt.Errorf("link %.64q has two parents", joint.Child.Link)
		}
		parents[joint.Child.Link], a.children[joint.Parent.Link] = joint.Parent.Link, append(a.children[joint.Parent.Link], joint)
		named = append(named, joint.Parent.Link, joint.Child.Link)
	}
	for name := range a.shapes {
		named = append(named, name)
	}
	for _, name := range named {
		if _, found := a.links[name]; !found {
			return "", fmt.Errorf("there is no link %.64q", name)
		}
	}
	for root = a.toolLink; !a.toTool[root]; root = parents[root] {
		a.toTool[root] = true
		if _, hasParent := parents[root]; !hasParent && len(parents) == len(a.links)-1 {
			return root, nil
		}
	}
	return "", errors.New("its links do not form one tree")
}

// visit adds a link, which is fixed at some pose to a joint of the chain, or to the base if that is -1.
func (a *assembly) visit(link string, joint int, at pose, driven, inTool bool) error {
	if joint >= 0 {
		capsules, err := a.capsulesOf(a.links[link], driven)
		if err != nil {
			return err
		}
		a.add(link, capsules, joint, at)
	}
	if link == a.toolLink {
		a.add("the tool", a.tool, joint, at)
		a.add("the payload", a.payload, joint, at)
		a.flange, inTool = Body{link, at.carry(Capsule{}), joint}, true
	}
	for _, next := range a.children[link] {
		var err error
		switch origin := at.then(next.Origin.pose()); {
		case next.Type == "fixed":
			err = a.visit(next.Child.Link, joint, origin, false, inTool)
		case inTool && len(a.tool) > 0:
		case inTool:
			err = fmt.Errorf("joint %.64q moves a part of the tool, so the tool needs shapes that hold all of it", next.Name)
		case !a.toTool[next.Child.Link]:
			err = fmt.Errorf("joint %.64q moves, and is not between the base and the tool", next.Name)
		default:
			var moving Joint
			if moving, err = next.moving(origin); err == nil {
				a.arm.Joints = append(a.arm.Joints, moving)
				err = a.visit(next.Child.Link, joint+1, unmoved, true, false)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// capsulesOf refuses a link that seems to have a body, but no volume to check.
func (a *assembly) capsulesOf(link urdfLink, driven bool) ([]Capsule, error) {
	if capsules, given := a.shapes[link.Name]; given {
		return capsules, nil
	}
	if len(link.Collisions) == 0 && (driven || len(link.Visuals) > 0) {
		return nil, fmt.Errorf("link %.64q has no collision shape; give it capsules under shapes, or [] if it has no body", link.Name)
	}
	return link.capsules()
}

func (a *assembly) add(name string, capsules []Capsule, joint int, at pose) {
	for _, capsule := range capsules {
		a.arm.Bodies = append(a.arm.Bodies, Body{name, at.carry(capsule), joint})
	}
}
