package doctor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

func (m Machine) needsProfile() bool {
	return m.sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1"
}

func (m Machine) fixCommand() string {
	return "sudo '" + strings.ReplaceAll(m.Writ, "'", `'\''`) + "' doctor --fix"
}

// InstallProfile lets this installation of Writ use user namespaces, if AppArmor
// restricts them. It writes a profile to dir, loads it, and returns its path, or "" if none is needed.
func (m Machine) InstallProfile(dir string, load func(file string) error) (string, error) {
	if !m.needsProfile() {
		return "", nil
	}
	if !m.IsRoot {
		return "", fmt.Errorf("only root can install an AppArmor profile: run %s", m.fixCommand())
	}
	// Each installation has its own name, so that fixing one does not undo another.
	digest := sha256.Sum256([]byte(path.Dir(m.Writ)))
	name := fmt.Sprintf("writ-%x", digest[:4])
	file := filepath.Join(dir, name)
	if err := os.WriteFile(file, []byte(m.profile(name)), 0o644); err != nil {
		return "", err
	}
	if err := load(file); err != nil {
		// Left there, it would fail AppArmor's start at every boot.
		return "", errors.Join(fmt.Errorf("load the AppArmor profile: %w", err), os.Remove(file))
	}
	return file, nil
}

func (m Machine) profile(name string) string {
	return fmt.Sprintf(`# Written by writ doctor --fix. It confines nothing, and allows user namespaces.
abi <abi/4.0>,
include <tunables/global>

profile %[1]s "%[2]s" flags=(unconfined) {
  userns,
}

profile %[1]s-host "%[3]s" flags=(unconfined) {
  userns,
}
`, name, literal(m.Writ), literal(m.beside("writ-host")))
}

// literal spells in octal each byte that AppArmor might read as a glob, a variable or the string's end.
func literal(file string) string {
	var escaped strings.Builder
	for _, b := range []byte(file) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("/._- ", b) >= 0 {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, `\%03o`, b)
		}
	}
	return escaped.String()
}
