//go:build linux

// Package microvm finds what a worker needs to run guests under Firecracker, and prepares their kernel.
package microvm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// Tested is the version of Firecracker that the conformance suite has run against.
const Tested = "1.16.1"

// oldest is the first whose snapshots take the fields that Writ sends.
var oldest = []int{1, 13}

// ErrNoFirecracker means that none is named, and none is on PATH.
var ErrNoFirecracker = errors.New("there is no firecracker on PATH, and WRIT_FIRECRACKER is not set")

// Program is Firecracker or its jailer.
type Program struct{ Path, Version string }

// Kit is all of it.
type Kit struct {
	// Tools are the machine's files, by the names that a host knows.
	Tools   map[string]string
	Version string
	digest  []byte
}

// Find refuses a machine that cannot start a virtual machine.
func Find() (*Kit, error) {
	firecracker, err := FindFirecracker()
	if err != nil {
		return nil, err
	}
	kernel, kernelErr := FindKernel()
	kit := &Kit{Version: firecracker.Version, Tools: map[string]string{
		vmlink.ToolFirecracker: firecracker.Path, vmlink.ToolKVM: kvmDevice, vmlink.ToolTun: tunDevice,
		vmlink.ToolKernel: filepath.Join(kernel.Dir, vmlink.ToolKernel), vmlink.ToolInitramfs: filepath.Join(kernel.Dir, vmlink.ToolInitramfs),
	}}
	var jailer Program
	if os.Geteuid() == 0 {
		jailer, err = FindJailer(firecracker)
		kit.Tools[vmlink.ToolJailer] = jailer.Path
	}
	if err = cmp.Or(err, kernelErr, CheckDevices()); err == nil {
		kit.digest, err = digest(firecracker.Path)
	}
	return kit, err
}

// FindFirecracker takes WRIT_FIRECRACKER, or else looks on PATH.
func FindFirecracker() (Program, error) {
	named := os.Getenv("WRIT_FIRECRACKER")
	name, err := exec.LookPath(cmp.Or(named, "firecracker"))
	switch {
	case err != nil && named == "":
		return Program{}, ErrNoFirecracker
	case err != nil:
		return Program{}, fmt.Errorf("WRIT_FIRECRACKER: %w", err)
	case runtime.GOARCH != "amd64":
		return Program{}, errors.New("only on amd64 can Writ run Firecracker")
	}
	found, err := identify(name, "Firecracker")
	var major, minor int
	if _, _ = fmt.Sscanf(found.Version, "%d.%d", &major, &minor); err == nil && slices.Compare([]int{major, minor}, oldest) < 0 {
		err = fmt.Errorf("%s has version %s, and Writ needs %d.%d or later", name, found.Version, oldest[0], oldest[1])
	}
	return found, err
}

// FindJailer looks beside Firecracker, under the same kind of name, and then on PATH.
func FindJailer(firecracker Program) (Program, error) {
	dir, base := filepath.Split(firecracker.Path)
	released := regexp.MustCompile(`^firecracker(-v.*)`).FindStringSubmatch(base)
	names := []string{dir + "jailer", "jailer"}
	if released != nil {
		names = slices.Insert(names, 0, dir+"jailer"+released[1])
	}
	for _, name := range names {
		if name, err := exec.LookPath(name); err == nil {
			jailer, err := identify(name, "Jailer")
			if err == nil && jailer.Version != firecracker.Version {
				err = fmt.Errorf("%s has version %s, and Firecracker has %s", name, jailer.Version, firecracker.Version)
			}
			return jailer, err
		}
	}
	return Program{}, fmt.Errorf("as root Writ uses Firecracker's jailer, and there is none beside %s or on PATH", firecracker.Path)
}

func identify(name, title string) (Program, error) {
	const patience = 30 * time.Second
	name, err := filepath.Abs(name)
	if err != nil {
		return Program{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	said, err := exec.CommandContext(ctx, name, "--version").Output()
	version := regexp.MustCompile(`^` + title + ` v(\d[\w.+-]{0,40})`).FindSubmatch(said)
	if version == nil {
		return Program{}, errors.Join(fmt.Errorf("%s does not say that it is %s", name, title), err)
	}
	return Program{name, string(version[1])}, requireStatic(name)
}

const kvmDevice, tunDevice = "/dev/kvm", "/dev/net/tun"

// CheckDevices opens those that a virtual machine needs.
func CheckDevices() error {
	const getAPIVersion, stableAPI = 0xae00, 12
	for _, name := range []string{kvmDevice, tunDevice} {
		device, err := os.OpenFile(name, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		defer device.Close()
		if name != kvmDevice {
			continue
		}
		if version, _ := unix.IoctlRetInt(int(device.Fd()), getAPIVersion); version != stableAPI {
			return fmt.Errorf("%s does not have version %d of KVM's API", name, stableAPI)
		}
	}
	return nil
}

// Matches fails unless a file has the content of the Firecracker that was found. The jailer runs a copy.
func (k *Kit) Matches(name string) error {
	sum, err := digest(name)
	if err == nil && !slices.Equal(sum, k.digest) {
		return errors.New("it is not the Firecracker that this worker started with; after an upgrade, restart the worker")
	}
	return err
}

func digest(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), err
}

func requireStatic(name string) error {
	program, err := elf.Open(name)
	if err != nil {
		return fmt.Errorf("%s is not a program of its own: %w", name, err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("%s needs libraries, which its jail does not have: use a static build, as the releases are", name)
	}
	return nil
}
