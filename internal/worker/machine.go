//go:build linux

package worker

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// memoryPerSlot is a few times what an idle sandbox takes.
const memoryPerSlot = 64

// describe tells the control plane what can be placed here.
func (w *Worker) describe(address string) (*pb.RegisterRequest, error) {
	var system unix.Sysinfo_t
	machine, machineErr := machineName()
	processor, processorErr := processorName()
	if err := errors.Join(unix.Sysinfo(&system), machineErr, processorErr); err != nil {
		return nil, err
	}
	memoryMB := int64(system.Totalram * uint64(system.Unit) >> 20)
	return &pb.RegisterRequest{
		Address: address, Substrate: w.config.Substrate, Unenforced: w.Unenforced(), MemoryMb: memoryMB,
		Slots: cmp.Or(w.config.Slots, memoryMB/memoryPerSlot), Machine: machine, Runtime: w.substrate.runtime + "/" + processor,
	}, nil
}

// machineName stands for the files that the base template shows. Containers often have no machine ID.
func machineName() (string, error) {
	if id, _ := os.ReadFile("/etc/machine-id"); len(bytes.TrimSpace(id)) > 0 {
		return fingerprint(string(id)), nil
	}
	name, err := os.Hostname()
	return fingerprint(name), err
}

// processorName stands for the instructions that a guest's programs have found there.
func processorName() (string, error) {
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return "", err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "flags") || strings.HasPrefix(lines.Text(), "Features") {
			break
		}
	}
	return runtime.GOARCH + "-" + fingerprint(lines.Text()), lines.Err()
}

func fingerprint(text string) string {
	sum := sha256.Sum256([]byte("writ " + text))
	return hex.EncodeToString(sum[:8])
}
