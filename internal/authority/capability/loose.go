package capability

import (
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
)

// looseReadings lists, with letter case folded, what segments become at an
// upstream that drops ;parameters, splits at encoded slashes or decodes again,
// in any order.
func looseReadings(segments []string) [][]string {
	readings := [][]string{segments}
	for i := 0; i < len(readings); i++ {
		for _, step := range []func(string) []string{dropParameters, splitAtSlashes, decodeAgain} {
			next := rewrite(readings[i], step)
			if !slices.ContainsFunc(readings, func(known []string) bool { return slices.Equal(known, next) }) {
				readings = append(readings, next)
			}
		}
	}
	for i := range readings {
		readings[i] = rewrite(readings[i], foldCase)
	}
	return readings
}

func dropParameters(segment string) []string { return []string{withoutParameters(segment)} }
func splitAtSlashes(segment string) []string { return strings.Split(segment, "/") }
func decodeAgain(segment string) []string    { return []string{decodeLeniently(segment)} }
func foldCase(segment string) []string       { return []string{arguments.FoldCase(segment)} }

// rewrite replaces each segment by what step makes of it, less empty segments.
func rewrite(segments []string, step func(string) []string) []string {
	rewritten := make([]string, 0, len(segments))
	for _, segment := range segments {
		rewritten = append(rewritten, step(segment)...)
	}
	return slices.DeleteFunc(rewritten, func(segment string) bool { return segment == "" })
}
