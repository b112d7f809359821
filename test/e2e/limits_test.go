//go:build linux

package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

func limitedBox(t *testing.T, limits client.Limits) *box {
	t.Helper()
	return newBoxOn(t, server(t), client.SandboxRequest{Limits: limits})
}

func needs(t *testing.T, b *box, limit string) {
	t.Helper()
	if slices.Contains(b.Unenforced, limit) {
		t.Skipf("this user has no control group for %s", limit)
	}
}

func TestTheDiskLimitCoversAllThatASandboxWrites(t *testing.T) {
	b := limitedBox(t, client.Limits{DiskMB: 16})
	for _, place := range []struct{ step, file string }{{"", "/work/fill"}, {"", "/tmp/fill"}, {b.open(), "/tmp/fill"}} {
		b.fails(place.step, fmt.Sprintf("head -c 32M /dev/zero >%[1]s; code=$?; rm %[1]s; exit $code", place.file), "No space left")
	}
	refused(t, put(b.Files(b.ID, ""), "/work/fill", strings.Repeat("x", 32<<20)), "limit_exceeded")
	b.run("", "head -c 8M /dev/zero >/work/fits")
}

func TestTheProcessLimit(t *testing.T) {
	b := limitedBox(t, client.Limits{Processes: 32})
	const forks = `perl -e 'for (1..100) { my $pid = fork; last unless defined $pid; if (!$pid) { close STDOUT; close STDERR; sleep 100; exit } $n++ } print $n + 0'`
	step := b.open()
	started := func(step string) int { return must(strconv.Atoi(b.run(step, "exec "+forks)))(t) }
	// Whether perl itself counts varies, so a second one takes any place that the first has left.
	filled := func(step string) bool { return slices.Contains([]int{31, 32}, started(step)+started(step)) }
	equal(t, filled(step), true)

	b.close(step)
	equal(t, filled(""), true)
}

func TestTheMemoryLimit(t *testing.T) {
	// A virtual machine's kernel takes its share of the limit.
	shown := "$2 == 128"
	if onVM() {
		shown = "$2 > 128 && $2 < 192"
	}
	b, neighbour := limitedBox(t, client.Limits{MemoryMB: smallMB()}), defaultBox(t)
	b.run("", "set -- $(free -m | grep Mem); (( "+shown+" ))")
	needs(t, b, "memory")
	result, err := b.Exec(ctx, b.ID, shell("", `perl -e '$a = "x"; $a x= 1e9; print "survived"'`))
	equal(t, result.Stdout, "")
	if err != nil {
		refused(t, err, "sandbox_ended")
		equal(t, b.state().Reason, "it exceeded its memory limit")
	}
	neighbour.run("", "true")
}

func TestTheCPULimitCoversAllOfASandboxsProcesses(t *testing.T) {
	b := limitedBox(t, client.Limits{CPUs: 0.5})
	needs(t, b, "cpu")
	var record struct{ Cgroups []string }
	ok(t, json.Unmarshal(must(os.ReadFile(b.server.ExecutionDir(b.ID)+"/record.json"))(t), &record))
	var quota, members string
	for _, dir := range record.Cgroups {
		for _, name := range []string{"cpu.max", "cpu.cfs_quota_us"} {
			if content, err := os.ReadFile(dir + "/" + name); err == nil {
				quota, members = strings.Fields(string(content))[0], string(must(os.ReadFile(dir+"/cgroup.procs"))(t))
			}
		}
	}
	equal(t, quota, "50000")
	processes := must(b.server.Processes(b.ID))(t)
	contains(t, members, fmt.Sprintln(processes.Bridge.PID))
	contains(t, members, fmt.Sprintln(processes.Kernel.PID))
}

func TestASandboxEndsWithItsLifetime(t *testing.T) {
	b := newBoxOn(t, server(t), client.SandboxRequest{LifetimeSeconds: 4})
	processes := must(b.server.Processes(b.ID))(t)
	b.open()
	eventually(t, "the sandbox has expired", func() bool { return b.state().State == "expired" })
	equal(t, processes.Kernel.Exists(), false)
	equal(t, b.entries(ledger.StepClosed)[0].Reason, "its sandbox ended")
	refused(t, errorOf(b.Exec(ctx, b.ID, shell("", "true"))), "sandbox_ended")
}

func TestOnlyAnAdministratorRaisesLimits(t *testing.T) {
	s := server(t)
	agent := newKey(t, s, client.KeyRequest{Role: "agent"})
	for _, request := range []client.SandboxRequest{{Limits: client.Limits{MemoryMB: 4096}}, {Limits: client.Limits{CPUs: 3}}, {LifetimeSeconds: 2 * 86400}} {
		refused(t, errorOf(agent.CreateSandbox(ctx, request)), "invalid_request")
	}
	equal(t, limitedBox(t, client.Limits{MemoryMB: 4096}).Limits.MemoryMB, 4096)
}
