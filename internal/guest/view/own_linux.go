package view

import "golang.org/x/sys/unix"

// IsOwn reports whether a path leads to the sandbox's own files. An image's links could lead the agent, which no view
// holds back, into a mount of the machine's.
func IsOwn(name string) bool {
	var root, other unix.Statfs_t
	return unix.Statfs("/", &root) == nil && unix.Statfs(name, &other) == nil && other.Type == root.Type
}
