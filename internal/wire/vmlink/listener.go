package vmlink

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// FindListener returns the inode of the one socket that, by the kernel's table of a process's network namespace, listens as the vsock.
func FindListener(pid int) (uint64, error) {
	const flags, inode, name, accepting = 3, 6, 7, "00010000"
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/unix", pid))
	if err != nil {
		return 0, err
	}
	var found []string
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) == name+1 && fields[flags] == accepting && fields[name] == Dir+"/"+Listener {
			found = append(found, fields[inode])
		}
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("the network of process %d has %d vsock listeners", pid, len(found))
	}
	return strconv.ParseUint(found[0], 10, 64)
}
