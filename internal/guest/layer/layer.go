//go:build linux

// Package layer does a template build's work on files, so that an image needs no program for it.
// It runs as one of the build's commands, with no more authority than they have.
package layer

import (
	"errors"
	"os"

	"github.com/writ-sandbox/writ/internal/guest/account"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// Run takes the arguments that the control plane gives it.
func Run(args []string) error {
	if self, _ := os.Executable(); self != layout.GuestBinary || len(args) == 0 {
		return errors.New("this program is for template builds")
	}
	switch verb, args := args[0], args[1:]; {
	case verb == "index":
		return diff(nil)
	case verb == "diff":
		return diff(os.Stdout)
	case verb == "mkdir" && len(args) == 2:
		owner, err := account.Find(args[0])
		if err != nil {
			return err
		}
		return makeDirs(args[1], owner)
	case verb == "copy" && len(args) == 5:
		owner, err := account.Find(args[0])
		if err != nil {
			return err
		}
		return copying{owner: owner, source: args[2], target: args[3], mode: args[4]}.from(args[1])
	}
	return errors.New("usage: index | diff | mkdir OWNER DIR | copy OWNER ARCHIVE SOURCE TARGET MODE")
}
