package capability

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

// Access is what may be done with a path. A greater value includes the lesser.
type Access int

// The levels of Access.
const (
	AccessNone Access = iota
	AccessRead
	AccessWrite
)

// FileRule sets the access to a path and all below it, down to the next rule.
type FileRule struct {
	Path   string `json:"path"`
	Access Access `json:"access"`
}

const maxMountBytes = 4095

// reservedDirectories belong to the guest's kernel and to Writ.
var reservedDirectories = []string{"/proc", "/sys", "/dev", "/.writ"}

// DataDirectories lists the directories that show only what is granted.
// Everything else is a system file, readable without a grant.
func DataDirectories() []string {
	return []string{"/home", "/mnt", "/root", "/srv", "/tmp", "/work"}
}

// Files flattens the fs capabilities, with Within and Forbid applied, into
// rules with parents before children. The deepest rule that contains a path
// decides it. Under no rule, a system file is readable and a data path is not.
func (a Authority) Files() []FileRule {
	var rules []FileRule
	for _, mount := range a.mounts() {
		rule := FileRule{Path: mount, Access: a.grantedAccess(mount)}
		inherited, hasParent := deepestRule(rules, mount)
		var needed bool
		switch {
		case hasParent:
			needed = rule.Access != inherited
		case rule.Access != AccessNone:
			needed = true
		default:
			needed = isSystemPath(mount) && accessLeftBy(a.Forbid, mount) == AccessNone
		}
		if needed {
			rules = append(rules, rule)
		}
	}
	return rules
}

// AccessTo returns what rules from Files allow at an absolute, clean path.
func AccessTo(rules []FileRule, path string) Access {
	access, ruled := deepestRule(rules, path)
	if !ruled && isSystemPath(path) {
		return AccessRead
	}
	return access
}

// mounts lists, in order, the only paths at which access can change.
func (a Authority) mounts() []string {
	named := slices.Concat(a.Allow, a.Forbid)
	if a.Within != nil {
		named = append(named, *a.Within...)
	}
	var mounts []string
	for _, c := range named {
		if c.Type == FS {
			mounts = append(mounts, cmp.Or(c.Mount, "/"))
		}
	}
	slices.Sort(mounts)
	return slices.Compact(mounts)
}

func (a Authority) grantedAccess(path string) Access {
	access := min(accessGivenBy(a.Allow, path), accessLeftBy(a.Forbid, path))
	if a.Within != nil {
		access = min(access, accessGivenBy(*a.Within, path))
	}
	return access
}

func accessGivenBy(grants []Capability, path string) Access {
	access := AccessNone
	for _, c := range grants {
		if c.Type == FS && isUnder(path, c.Mount) {
			access = max(access, c.Mode.access())
		}
	}
	return access
}

func accessLeftBy(forbid []Capability, path string) Access {
	access := AccessWrite
	for _, entry := range forbid {
		access = min(access, entry.accessLeft(path))
	}
	return access
}

func (m Mode) access() Access {
	switch m {
	case Read:
		return AccessRead
	case Write:
		return AccessWrite
	}
	return AccessNone
}

func deepestRule(rules []FileRule, path string) (Access, bool) {
	for _, rule := range slices.Backward(rules) {
		if isUnder(path, rule.Path) {
			return rule.Access, true
		}
	}
	return AccessNone, false
}

// isUnder reports whether path is directory or lies below it.
func isUnder(path, directory string) bool {
	rest, found := strings.CutPrefix(path, directory)
	return found && directory != "" && (directory == "/" || rest == "" || rest[0] == '/')
}

func isSystemPath(path string) bool {
	return !slices.ContainsFunc(DataDirectories(), func(directory string) bool { return isUnder(path, directory) })
}

func canonicalMount(raw string) (string, error) {
	switch {
	case len(raw) > maxMountBytes:
		return "", fmt.Errorf("a path is at most %d bytes", maxMountBytes)
	case !path.IsAbs(raw):
		return "", fmt.Errorf("%.80q is not an absolute path", raw)
	case !utf8.ValidString(raw) || strings.ContainsFunc(raw, isUnprintable):
		return "", fmt.Errorf("%.80q has a control character or invalid UTF-8", raw)
	case slices.Contains(strings.Split(raw, "/"), ".."):
		return "", fmt.Errorf("%.80q has a .. segment", raw)
	case strings.Contains(raw, "*"):
		// Read literally, a glob in forbid would silently protect nothing.
		return "", fmt.Errorf("%.80q: a mount takes no wildcard, and already covers all below it", raw)
	}
	mount := path.Clean(raw)
	for _, reserved := range reservedDirectories {
		if isUnder(mount, reserved) {
			return "", fmt.Errorf("%s is reserved, and a capability cannot name it or anything below it", reserved)
		}
	}
	return mount, nil
}
