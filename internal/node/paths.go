//go:build linux

package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Binaries finds writ-host and writ-guest beside the running program.
func Binaries() (host, guest string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", "", err
	}
	host, guest = filepath.Join(filepath.Dir(self), "writ-host"), filepath.Join(filepath.Dir(self), "writ-guest")
	_, hostErr := os.Stat(host)
	_, guestErr := os.Stat(guest)
	if err := errors.Join(hostErr, guestErr); err != nil {
		return "", "", fmt.Errorf("writ-host and writ-guest must be beside %s: %w", self, err)
	}
	return host, guest, nil
}

// DefaultDataDir is where writ serve keeps its data unless told otherwise.
func DefaultDataDir() (string, error) { return stateDir(serverDir) }

const serverDir = "server"

// PrivateLedgerDir is where writ run keeps its latest ledgers.
func PrivateLedgerDir() (string, error) { return stateDir("ledgers") }

func orStateDir(chosen, name string) (string, error) {
	if chosen != "" {
		return chosen, nil
	}
	return stateDir(name)
}

func stateDir(name string) (string, error) {
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "writ", name), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find a place for Writ's state: %w; set XDG_STATE_HOME", err)
	}
	return filepath.Abs(filepath.Join(home, ".local", "state", "writ", name))
}
