package capability

// A tree files items under the literal segments that their patterns start with.
// A nil tree is empty.
type tree[T any] struct {
	items    []T
	children map[string]*tree[T]
}

func isWildcard(segment string) bool { return segment == oneSegment || segment == anySegments }

func (t *tree[T]) add(pattern []string, item T) {
	for _, segment := range pattern {
		if isWildcard(segment) {
			break
		}
		if t.children == nil {
			t.children = map[string]*tree[T]{}
		}
		if t.children[segment] == nil {
			t.children[segment] = &tree[T]{}
		}
		t = t.children[segment]
	}
	t.items = append(t.items, item)
}

// along appends the items whose patterns could match or contain the segments.
func (t *tree[T]) along(found []T, segments []string) []T {
	for ; t != nil; t, segments = t.children[segments[0]], segments[1:] {
		if found = append(found, t.items...); len(segments) == 0 {
			break
		}
	}
	return found
}

// around appends the items whose patterns could share a path with the pattern.
func (t *tree[T]) around(found []T, pattern []string) []T {
	for ; t != nil; t, pattern = t.children[pattern[0]], pattern[1:] {
		if found = append(found, t.items...); len(pattern) == 0 {
			break
		}
		if isWildcard(pattern[0]) {
			for _, child := range t.children {
				found = child.around(found, pattern)
			}
			break
		}
	}
	return found
}
