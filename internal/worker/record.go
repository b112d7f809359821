//go:build linux

package worker

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
)

const recordVersion = 1

// What an execution's directory holds. The host can reach hostDir alone.
const (
	recordFile  = "record.json"
	journalFile = "journal"
	logFile     = "log"
	imageFile   = "image"
	hostDir     = "host"
)

// record is the runtime record that grants are compared with. It outlives the worker.
type record struct {
	Version int            `json:"version"`
	Route   identity.Route `json:"route"`
	BootID  string         `json:"boot_id"`
	Cgroups []string       `json:"cgroups"`
	// Asks is set if the host has questions for the control plane.
	Asks bool `json:"asks,omitempty"`
	// Activated is set from just before the host is given any authority.
	Activated bool `json:"activated,omitempty"`
	// Processes is nil until the guest has booted.
	Processes *evidence.Sandbox `json:"processes,omitempty"`
}

var errNewerRecord = errors.New("was written by a newer Writ")

func readRecord(dir string) (record, error) {
	var r record
	data, err := os.ReadFile(filepath.Join(dir, recordFile))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if r.Version > recordVersion {
		return record{}, fmt.Errorf("%s %w", dir, errNewerRecord)
	}
	return r, err
}

func (r record) write(dir string) error {
	name := filepath.Join(dir, recordFile)
	file, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = json.NewEncoder(file).Encode(r)
	if r.Processes != nil {
		err = errors.Join(err, file.Sync())
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}
