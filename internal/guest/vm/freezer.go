//go:build linux

package vm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// sandboxGroup has the agent and all that it starts.
const sandboxGroup = cgroupDir + "/sandbox"

func setFrozen(frozen bool) error {
	if !frozen {
		return os.WriteFile(sandboxGroup+"/cgroup.freeze", []byte("0"), 0)
	}
	err := os.WriteFile(sandboxGroup+"/cgroup.freeze", []byte("1"), 0)
	for pause := 100 * time.Microsecond; err == nil; pause = min(2*pause, 20*time.Millisecond) {
		var events []byte
		if events, err = os.ReadFile(sandboxGroup + "/cgroup.events"); strings.Contains(string(events), "frozen 1") {
			break
		}
		time.Sleep(pause)
	}
	return err
}

// killNamespaces signals every member itself. They are frozen, so none of them runs another instruction of its own.
func killNamespaces(inits []int32) error {
	if len(inits) == 0 {
		return nil
	}
	list, err := os.ReadFile(sandboxGroup + "/cgroup.procs")
	members, doomed := map[string][]int{}, []string(nil)
	for field := range strings.FieldsSeq(string(list)) {
		pid, _ := strconv.Atoi(field)
		namespace, _ := os.Readlink("/proc/" + field + "/ns/pid") // one that has none is dying
		status, _ := os.ReadFile("/proc/" + field + "/status")
		members[namespace] = append(members[namespace], pid)
		// An init has a number here, one with the agent, and 1 in its own namespace.
		if slices.ContainsFunc(inits, func(init int32) bool {
			return strings.Contains(string(status), fmt.Sprintf("\nNSpid:\t%d\t%d\t1\n", pid, init))
		}) {
			doomed = append(doomed, namespace)
		}
	}
	for _, namespace := range doomed {
		for _, pid := range members[namespace] {
			if failed := unix.Kill(pid, unix.SIGKILL); !errors.Is(failed, unix.ESRCH) {
				err = errors.Join(err, failed)
			}
		}
	}
	return err
}
