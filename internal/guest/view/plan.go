// Package view turns a step's file rules into the mounts of its own mount namespace.
package view

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

var dataDirs = capability.DataDirectories()

// Source is what a layer shows.
type Source int

// The sources.
const (
	System  Source = iota // the sandbox's files, which need no grant to be read
	Granted               // the sandbox's files, by a grant
	Scratch               // files that only this step has
	Hidden                // nothing
)

// Layer is one mount. It decides every path below it that no deeper layer does.
type Layer struct {
	Path     string
	Source   Source
	Writable bool
	// Carved marks a layer that takes something out of a wider one.
	Carved bool
}

// Plan lists layers, parents first. The first is "/".
type Plan []Layer

// NewPlan lays rules, which come parents first, over the scratch and the machine's mounts.
func NewPlan(rules []*pb.FileRule, mounts []*pb.Mount) Plan {
	points := map[string]bool{"/": true, layout.UserHome: true}
	for _, dir := range dataDirs {
		points[dir] = true
	}
	for _, rule := range rules {
		points[rule.GetPath()] = true
	}
	for _, mount := range mounts {
		points[mount.GetDestination()] = true
	}
	var plan Plan
	for _, point := range slices.Sorted(maps.Keys(points)) {
		mount := deepest(mounts, point, (*pb.Mount).GetDestination)
		layer := layerAt(point, deepest(rules, point, (*pb.FileRule).GetPath), mount)
		plan = plan.with(layer, mount.GetDestination() == point)
	}
	return plan
}

func layerAt(point string, rule *pb.FileRule, mount *pb.Mount) Layer {
	layer := Layer{Path: point}
	switch {
	case rule.GetRead():
		layer.Source, layer.Writable = Granted, rule.GetWrite() && (mount == nil || mount.GetWritable())
	case rule != nil:
		layer.Source = Hidden
	case mount.GetTool():
		layer.Source = System
	case slices.ContainsFunc(dataDirs, func(dir string) bool { return Contains(dir, point) }):
		layer.Source = Scratch
		layer.Writable = Contains("/tmp", point) || Contains("/root", point) || Contains(layout.UserHome, point)
	case mount != nil:
		layer.Source = Hidden
	}
	return layer
}

// with adds a layer unless its parent already shows the same. Binds are not
// recursive, so a mount of the machine always needs a layer of its own.
func (p Plan) with(layer Layer, mountPoint bool) Plan {
	if len(p) == 0 {
		return Plan{layer}
	}
	parent := p.At(layer.Path)
	same := parent.Source == layer.Source && parent.Writable == layer.Writable
	switch {
	case parent.Source == Hidden, parent.Source == Scratch && layer.Source == Hidden && !slices.Contains(dataDirs, layer.Path):
		return p
	case same && (!mountPoint || layer.Source == Scratch):
		return p
	}
	layer.Carved = layer.Source == Hidden || (parent.Source == Granted && parent.Writable && !layer.Writable)
	if layer.Carved && parent.Source != Scratch {
		// A mount point cannot be renamed or replaced, so these keep the carved path where the rule expects it.
		for dir := path.Dir(layer.Path); dir != parent.Path; dir = path.Dir(dir) {
			p = append(p, Layer{Path: dir, Source: parent.Source, Writable: parent.Writable})
		}
		slices.SortFunc(p, func(a, b Layer) int { return strings.Compare(a.Path, b.Path) })
	}
	return append(p, layer)
}

// At returns the layer that decides a clean, absolute path.
func (p Plan) At(name string) Layer {
	return deepest(p, name, func(l Layer) string { return l.Path })
}

func deepest[T any](items []T, name string, pathOf func(T) string) T {
	var best T
	length := -1
	for _, item := range items {
		if dir := pathOf(item); len(dir) > length && Contains(dir, name) {
			best, length = item, len(dir)
		}
	}
	return best
}

// Contains reports whether name is dir or lies below it.
func Contains(dir, name string) bool {
	return dir == "/" || name == dir || strings.HasPrefix(name, dir+"/")
}
