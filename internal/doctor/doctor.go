// Package doctor says what a machine lacks to run sandboxes, and how to mend it.
package doctor

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// The statuses of a finding.
const (
	OK      = "ok"
	Warning = "warning" // sandboxes run, with less than they should have
	Failed  = "failed"  // sandboxes cannot run
)

// Finding is the result of one check.
type Finding struct{ Check, Status, Detail, Remedy string }

// Machine is what the checks know of a machine.
type Machine struct {
	// Files is its root directory.
	Files  fs.FS
	Arch   string
	IsRoot bool
	// Writ is the real path of the writ executable.
	Writ     string
	StateDir string
	// Unenforced names the limits that no cgroup can enforce.
	Unenforced  []string
	Firecracker *Firecracker
	// Try reports what happens when something is really done.
	Try func(Trial) error
}

// Trial is something that only doing it can settle.
type Trial string

// The trials.
const (
	EnterNamespaces Trial = "namespaces"
	MakeVeth        Trial = "veth"
	OpenPacket      Trial = "packet"
	WriteState      Trial = "state"
	RunSandbox      Trial = "sandbox"
	RunMicroVM      Trial = "microVM"
)

// Examine makes every check. It runs a sandbox on each substrate, unless what that needs has failed.
func (m Machine) Examine() []Finding {
	namespaces := m.namespaces()
	findings := []Finding{m.architecture(), m.kernel(), m.binary("writ-host"), m.binary("writ-guest"), namespaces, m.ptrace()}
	if namespaces.Status != Failed {
		findings = append(findings, m.network())
	}
	findings = append(findings, m.cgroups(), m.state())
	if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == Failed }) {
		findings = append(findings, m.sandbox())
	}
	if findings = append(findings, m.firecracker()...); m.Firecracker.usable() && namespaces.Status != Failed {
		findings = append(findings, m.microVM())
	}
	return findings
}

// sysctl returns "" for a setting that this kernel does not have.
func (m Machine) sysctl(name string) string {
	value, _ := fs.ReadFile(m.Files, "proc/sys/"+strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}

func setSysctl(setting string) string {
	return fmt.Sprintf("sudo sysctl -w %s, and put that setting in /etc/sysctl.d to keep it", setting)
}

func (m Machine) architecture() Finding {
	const check = "architecture"
	if m.Arch != "amd64" && m.Arch != "arm64" {
		return Finding{check, Failed, "gVisor does not run on " + m.Arch, "use an amd64 or arm64 machine"}
	}
	return Finding{check, OK, m.Arch, ""}
}

func (m Machine) kernel() Finding {
	const check = "kernel"
	release := m.sysctl("kernel.osrelease")
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil {
		return Finding{check, Failed, "its version cannot be read from /proc", "mount /proc"}
	}
	if slices.Compare([]int{major, minor}, []int{5, 12}) < 0 {
		return Finding{check, Failed, "Linux " + release + " is too old", "use Linux 5.12 or later"}
	}
	return Finding{check, OK, "Linux " + release, ""}
}

func (m Machine) beside(name string) string { return path.Join(path.Dir(m.Writ), name) }

func (m Machine) binary(name string) Finding {
	file := m.beside(name)
	info, err := fs.Stat(m.Files, strings.TrimPrefix(file, "/"))
	switch {
	case err != nil || !info.Mode().IsRegular():
		return Finding{name, Failed, file + " is missing", "keep writ, writ-host and writ-guest in one directory; make build puts them in bin/"}
	case info.Mode()&0o111 == 0:
		return Finding{name, Failed, file + " is not executable", "chmod a+rx that file"}
	case m.IsRoot && info.Mode()&0o001 == 0:
		return Finding{name, Failed, file + " is not executable by others, and root's sandboxes run as another user", "chmod a+rx that file"}
	}
	return Finding{name, OK, file, ""}
}

// namespaces reads settings to explain a failure, since a profile or a privilege can make up for some of them.
func (m Machine) namespaces() Finding {
	const check = "namespaces"
	err := m.Try(EnterNamespaces)
	switch {
	case m.sysctl("user.max_user_namespaces") == "0":
		return Finding{check, Failed, "user.max_user_namespaces is 0", setSysctl("user.max_user_namespaces=15000")}
	case err == nil:
		return Finding{check, OK, "this user can make them", ""}
	case !m.IsRoot && m.sysctl("kernel.unprivileged_userns_clone") == "0":
		return Finding{check, Failed, "kernel.unprivileged_userns_clone is 0", setSysctl("kernel.unprivileged_userns_clone=1")}
	case !m.IsRoot && m.needsProfile():
		return Finding{check, Failed, "AppArmor restricts user namespaces, and no profile allows them to " + m.Writ, m.fixCommand()}
	}
	return Finding{check, Failed, err.Error(), "a container must be privileged; elsewhere, look for a seccomp or SELinux rule against namespaces"}
}

// ptrace accepts scope 2, which asks for CAP_SYS_PTRACE: gVisor's kernel keeps that in its own user namespace.
func (m Machine) ptrace() Finding {
	const check = "ptrace"
	if m.sysctl("kernel.yama.ptrace_scope") == "3" {
		return Finding{
			check, Failed, "kernel.yama.ptrace_scope is 3, and gVisor has to trace its own children",
			"set it to 2 or less in /etc/sysctl.d, and reboot: 3 cannot be lowered while the machine runs",
		}
	}
	return Finding{check, OK, "gVisor may trace its own children", ""}
}

func (m Machine) network() Finding {
	const check = "network"
	if err := m.Try(MakeVeth); err != nil {
		return Finding{check, Failed, "no veth pair can be made: " + err.Error(), "sudo modprobe veth, or use a kernel with CONFIG_VETH"}
	}
	if err := m.Try(OpenPacket); err != nil {
		return Finding{check, Failed, "no packet socket can be opened: " + err.Error(), "sudo modprobe af_packet; in a systemd unit, allow AF_PACKET"}
	}
	return Finding{check, OK, "veth pairs and packet sockets work", ""}
}

func (m Machine) cgroups() Finding {
	const check = "cgroups"
	if len(m.Unenforced) > 0 {
		return Finding{
			check, Warning, "none is delegated, so no " + strings.Join(m.Unenforced, " or ") + " limit is enforced",
			"start writ with: systemd-run --user --scope -p Delegate=yes writ ...",
		}
	}
	return Finding{check, OK, "cpu and memory limits are enforced", ""}
}

func (m Machine) state() Finding {
	const check = "state"
	if err := m.Try(WriteState); err != nil {
		return Finding{check, Failed, err.Error(), "set XDG_STATE_HOME to a directory that this user can write"}
	}
	return Finding{check, OK, m.StateDir + " is writable", ""}
}

func (m Machine) sandbox() Finding {
	const check = "sandbox"
	if err := m.Try(RunSandbox); err != nil {
		return Finding{check, Failed, err.Error(), ""}
	}
	return Finding{check, OK, "one started, and ran true", ""}
}
