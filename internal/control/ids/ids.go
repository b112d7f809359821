// Package ids makes and checks the names of things.
package ids

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
)

// New returns an ID of letters and digits, fit for a host name. IDs of one kind sort by age.
func New(prefix string) string {
	const randomCharacters = 12
	return fmt.Sprintf("%s%011s%s", prefix, strconv.FormatInt(time.Now().UnixMicro(), 36), strings.ToLower(rand.Text()[:randomCharacters]))
}

var name = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// CheckName checks a name that a user chose for a thing of some kind.
func CheckName(kind, chosen string) error {
	if !name.MatchString(chosen) {
		return fault.New(fault.Invalid, "a %s's name is 1 to 63 letters, digits, dots, dashes and underscores, and starts with a letter or digit", kind)
	}
	return nil
}
