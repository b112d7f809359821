package doctor

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// madeUp is a sound machine, until a test spoils it.
type madeUp struct {
	Machine
	files   fstest.MapFS
	failing []Trial
	tried   []Trial
}

func soundMachine() *madeUp {
	m := &madeUp{files: fstest.MapFS{"opt/writ/writ-host": {Mode: 0o755}, "opt/writ/writ-guest": {Mode: 0o755}}}
	m.Machine = Machine{Files: m.files, Arch: "amd64", Writ: "/opt/writ/writ", StateDir: "/state", Try: func(trial Trial) error {
		if m.tried = append(m.tried, trial); slices.Contains(m.failing, trial) {
			return errors.New("operation not permitted")
		}
		return nil
	}}
	return m.set("kernel/osrelease", "6.8.0-31-generic").set("user/max_user_namespaces", "15000")
}

func (m *madeUp) set(sysctl, value string) *madeUp {
	m.files["proc/sys/"+sysctl] = &fstest.MapFile{Data: []byte(value + "\n")}
	return m
}

func (m *madeUp) fail(trial Trial) { m.failing = append(m.failing, trial) }

const restriction = "kernel/apparmor_restrict_unprivileged_userns"

func TestExamine(t *testing.T) {
	for name, c := range map[string]struct {
		spoil               func(*madeUp)
		check, status, says string
	}{
		"sound":             {spoil: func(*madeUp) {}},
		"oldest kernel":     {spoil: func(m *madeUp) { m.set("kernel/osrelease", "5.12.0") }},
		"profile loaded":    {spoil: func(m *madeUp) { m.set(restriction, "1") }},
		"admin-only ptrace": {spoil: func(m *madeUp) { m.set("kernel/yama/ptrace_scope", "2") }},
		"private binary":    {spoil: func(m *madeUp) { m.files["opt/writ/writ-host"].Mode = 0o700 }},

		"riscv":          {func(m *madeUp) { m.Arch = "riscv64" }, "architecture", Failed, "arm64"},
		"old kernel":     {func(m *madeUp) { m.set("kernel/osrelease", "5.4.0-150") }, "kernel", Failed, "5.12"},
		"no proc":        {func(m *madeUp) { m.set("kernel/osrelease", "") }, "kernel", Failed, "mount /proc"},
		"no guest":       {func(m *madeUp) { delete(m.files, "opt/writ/writ-guest") }, "writ-guest", Failed, "make build"},
		"not executable": {func(m *madeUp) { m.files["opt/writ/writ-host"].Mode = 0o644 }, "writ-host", Failed, "chmod"},
		"root's binary":  {func(m *madeUp) { m.IsRoot, m.files["opt/writ/writ-host"].Mode = true, 0o700 }, "writ-host", Failed, "others"},
		"no namespaces":  {func(m *madeUp) { m.set("user/max_user_namespaces", "0") }, "namespaces", Failed, "max_user_namespaces=15000"},
		"old Debian":     {func(m *madeUp) { m.set("kernel/unprivileged_userns_clone", "0").fail(EnterNamespaces) }, "namespaces", Failed, "clone=1"},
		"Ubuntu 24.04":   {func(m *madeUp) { m.set(restriction, "1").fail(EnterNamespaces) }, "namespaces", Failed, "sudo '/opt/writ/writ' doctor --fix"},
		"container":      {func(m *madeUp) { m.IsRoot = true; m.set(restriction, "1").fail(EnterNamespaces) }, "namespaces", Failed, "privileged"},
		"no ptrace":      {func(m *madeUp) { m.set("kernel/yama/ptrace_scope", "3") }, "ptrace", Failed, "reboot"},
		"no veth":        {func(m *madeUp) { m.fail(MakeVeth) }, "network", Failed, "modprobe veth"},
		"no packets":     {func(m *madeUp) { m.fail(OpenPacket) }, "network", Failed, "AF_PACKET"},
		"no cgroup":      {func(m *madeUp) { m.Unenforced = []string{"cpu"} }, "cgroups", Warning, "Delegate=yes"},
		"read-only home": {func(m *madeUp) { m.fail(WriteState) }, "state", Failed, "XDG_STATE_HOME"},
		"no boot":        {func(m *madeUp) { m.fail(RunSandbox) }, "sandbox", Failed, "not permitted"},
	} {
		t.Run(name, func(t *testing.T) {
			m := soundMachine()
			c.spoil(m)
			faults := slices.DeleteFunc(m.Examine(), func(f Finding) bool { return f.Status == OK })
			if want := c.status != Failed || c.check == "sandbox"; slices.Contains(m.tried, RunSandbox) != want {
				t.Errorf("tried %v; want a sandbox: %v", m.tried, want)
			}
			if c.check == "" && len(faults) == 0 {
				return
			}
			if len(faults) != 1 || faults[0].Check != c.check || faults[0].Status != c.status || !strings.Contains(faults[0].Detail+faults[0].Remedy, c.says) {
				t.Errorf("got %+v, want only %q to be %q and say %q", faults, c.check, c.status, c.says)
			}
		})
	}
}

func TestInstallProfile(t *testing.T) {
	m := soundMachine().set(restriction, "1")
	m.IsRoot, m.Writ = true, "/my tools/*[a]{b,c}@{HOME}\"\\\n/writ"
	var loaded []byte
	file, err := m.InstallProfile(t.TempDir(), func(file string) (err error) { loaded, err = os.ReadFile(file); return err })
	if err != nil || file == "" {
		t.Fatalf("got %q, %v", file, err)
	}
	const dir = `"/my tools/\052\133a\135\173b\054c\175\100\173HOME\175\042\134\012/`
	for _, want := range []string{dir + `writ" flags=(unconfined) {` + "\n  userns,", dir + `writ-host" flags=`} {
		if !strings.Contains(string(loaded), want) {
			t.Errorf("the profile lacks %s:\n%s", want, loaded)
		}
	}
}

func TestInstallProfileLeavesNothingOtherwise(t *testing.T) {
	for name, c := range map[string]struct {
		restricted string
		isRoot     bool
		says       string
	}{
		"not needed":     {"0", true, ""},
		"not root":       {"1", false, "sudo"},
		"parser refuses": {"1", true, "syntax error"},
	} {
		m, dir := soundMachine().set(restriction, c.restricted), t.TempDir()
		m.IsRoot = c.isRoot
		file, err := m.InstallProfile(dir, func(string) error { return errors.New("syntax error") })
		left, _ := os.ReadDir(dir)
		if file != "" || len(left) > 0 || (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %q, %v, and left %v", name, file, err, left)
		}
	}
}
