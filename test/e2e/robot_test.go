//go:build linux

package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/gatetest"
	"github.com/writ-sandbox/writ/internal/testbed"
)

// cell is a sandbox whose run may move an arm.
type cell struct {
	*box
	gate     *testbed.Gate
	envelope client.Capability
}

func newCell(t *testing.T, s *testbed.Server, args ...string) *cell {
	t.Helper()
	c := &cell{gate: must(s.NewGate(uniqueName(), t.TempDir(), args...))(t)}
	ok(t, c.gate.Start())
	t.Cleanup(func() { c.gate.Signal(syscall.SIGKILL); c.gate.Rosbridge.Close() })
	ok(t, json.Unmarshal(must(json.Marshal(gatetest.Envelope(c.gate.Name)))(t), &c.envelope))
	return c.another(t, s, "")
}

// another returns a sandbox of another run, for the same arm.
func (c cell) another(t *testing.T, s *testbed.Server, condition string) *cell {
	t.Helper()
	envelope := strings.TrimSuffix(string(must(json.Marshal(c.envelope))(t)), "}") + condition + "}"
	c.box = newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, `scope: [`+envelope+`, {type: http, host: mail.test, methods: [GET], paths: [/], labels: [read]}]
standing: [{type: fs, mount: /tmp, mode: write}]
every_step: [{type: fs, mount: /tmp, mode: read}]
budget: {max_ttl: 5m}`)})
	program := must(os.Open(testbed.GuestProgram(t, "./testdata/guestsocket")))(t)
	defer program.Close()
	must(c.Files(c.ID, "").Write(ctx, "/tmp/socket", program, 0o755))(t)
	return &c
}

func (c *cell) request() client.StepRequest {
	return client.StepRequest{Step: "move", Capabilities: []client.Capability{c.envelope}, TTLSeconds: 300}
}

func (c *cell) hold() string {
	c.t.Helper()
	return must(c.OpenStep(ctx, c.ID, c.request()))(c.t).ID
}

func (c *cell) socket() string { return "/tmp/socket ws://" + c.gate.Name + ".robot.writ:9090" }

func (c *cell) connect(step string) *session {
	c.t.Helper()
	s := c.talk(step, c.socket()+" 2>&1")
	equal(c.t, s.line(), "connected")
	return s
}

func (c *cell) speed() float64 { return c.gate.Arm.Commanded().Velocities[0] }

// swing returns once the arm is on its way, which takes that many seconds.
func (c *cell) swing(step string, seconds float64) *session {
	c.t.Helper()
	s := c.connect(step)
	s.send(gatetest.Goal("swing", seconds, 2.9, 0, 0) + "\n")
	eventually(c.t, "the arm moves", func() bool { return c.speed() > 0.02 })
	return s
}

// stoppedFor checks the arm, and the causes of the run's stops.
func (c *cell) stoppedFor(causes string) {
	c.t.Helper()
	equal(c.t, c.speed(), 0)
	var got []string
	for _, entry := range c.entries(ledger.ArmStopped) {
		got = append(got, entry.Code)
	}
	equal(c.t, strings.Join(got, " "), causes)
}

func TestC11OneStepHoldsAnArmAndRevocationIsAControlledStop(t *testing.T) {
	t.Parallel()
	c := newCell(t, server(t))
	other, step := c.another(t, server(t), ""), c.hold()
	refused(t, errorOf(c.OpenStep(ctx, c.ID, c.request())), "conflict")
	refused(t, errorOf(other.OpenStep(ctx, other.ID, c.request())), "conflict")
	refused(t, c.RemoveWorker(ctx, c.gate.Name), "conflict")
	c.fails("", c.socket(), "403")
	c.fails(c.open(), c.socket(), "403")

	contains(t, c.connect(step).ask(gatetest.Goal("sweep", 4, -1.2, 0, 0)), "of keep_out")
	c.swing(step, 60)
	must(c.RenewStep(ctx, step, client.Renewal{}))(t)
	equal(t, c.speed() > 0, true)
	must(c.RevokeStep(ctx, step))(t)
	c.stoppedFor("revoked")
	contains(t, c.kinds(), "arm.stopped step.revoked")
	if stop := c.entries(ledger.ArmStopped)[0]; stop.Step != step || stop.Arm != c.gate.Name || stop.Motion.Seconds <= 0 || stop.Motion.Speed <= 0 {
		t.Errorf("the stop is recorded as %+v, with %+v", stop, stop.Motion)
	}

	other.swing(other.hold(), 60)
	must(other.RevokeRun(ctx, other.Sandbox.Run))(t)
	other.stoppedFor("revoked")

	c.swing(c.hold(), 60)
	ok(t, c.DeleteSandbox(ctx, c.ID))
	equal(t, c.speed(), 0)
	equal(t, len(c.entries(ledger.ArmStopped)), 2)
}

func TestAnArmIsOneTenants(t *testing.T) {
	t.Parallel()
	c := newCell(t, server(t), "--tenant", "elsewhere")
	refused(t, errorOf(c.OpenStep(ctx, c.ID, c.request())), "not_found")
}

func TestALabelThatCostsAStepItsArmStopsIt(t *testing.T) {
	t.Parallel()
	c := newCell(t, server(t)).another(t, server(t), `, "when": '!("read" in run.labels)'`)
	c.swing(c.hold(), 60)
	c.open(client.HTTP("GET", "mail.test", "/"))
	c.stoppedFor("revoked")
}

func TestC9AStepKeepsItsArmAcrossAPause(t *testing.T) {
	slow(t)
	c := newCell(t, server(t))
	step := c.hold()
	c.pause()
	c.resume()
	contains(t, c.connect(step).ask(gatetest.Goal("small", 1, 0.1, 0, 0)), `"error_code":0`)
}

func TestW10AGateStopsItsArmWithoutALease(t *testing.T) {
	slow(t)
	s := ownServer(t, "--lease", "3s")
	c := newCell(t, s)
	step := c.hold()
	c.swing(step, 60)
	ok(t, syscall.Kill(s.PID(), syscall.SIGSTOP))
	defer syscall.Kill(s.PID(), syscall.SIGCONT) //nolint:errcheck // in case the test fails
	eventually(t, "the arm stops", func() bool { return c.speed() == 0 })
	ok(t, syscall.Kill(s.PID(), syscall.SIGCONT))
	c.close(step)
	c.stoppedFor("lease_lost")
}

func TestAGateThatDiesLeavesOneCheckedMotionAndAGap(t *testing.T) {
	slow(t)
	s := ownServer(t, "--lease", "3s")
	c := newCell(t, s)
	step := c.hold()
	c.swing(step, 6)
	c.gate.Signal(syscall.SIGKILL)
	must(c.RevokeStep(ctx, step))(t)
	contains(t, c.entries(ledger.Gap)[0].Reason, "not measured at rest")
	refused(t, errorOf(c.OpenStep(ctx, c.ID, c.request())), "unavailable")

	ok(t, c.gate.Start())
	equal(t, fmt.Sprint(c.gate.Arm.Commanded().Positions), "[2.9 0 0]")
	step = c.hold()
	c.connect(step).send(gatetest.Goal("back", 60, 0, 0, 0) + "\n")
	eventually(t, "the arm moves", func() bool { return c.speed() < 0 })
	c.gate.Signal(syscall.SIGTERM)
	c.stoppedFor("shutdown")

	ok(t, c.gate.Start())
	refused(t, errorOf(c.RenewStep(ctx, step, client.Renewal{})), "step_ended")
	equal(t, strings.Count(string(c.export()), `"method":"move"`), 3)
}

func TestNoRepeatedCallConfirmsAStopThatWasNotMeasured(t *testing.T) {
	slow(t)
	c := newCell(t, server(t))
	step := c.hold()
	c.swing(step, 60)
	c.gate.Arm.Break(gatetest.Faults{Mute: "/joint_states"})
	refused(t, errorOf(c.RevokeRun(ctx, c.Sandbox.Run)), "unavailable")
	repeated := make(chan error, 3)
	go func() { repeated <- errorOf(c.RevokeRun(ctx, c.Sandbox.Run)) }()
	go func() { repeated <- errorOf(c.RevokeStep(ctx, step)) }()
	go func() { repeated <- errorOf(c.CloseStep(ctx, step)) }()
	for range cap(repeated) {
		refused(t, <-repeated, "unavailable")
	}
	c.gate.Arm.Break(gatetest.Faults{})
	must(c.RevokeRun(ctx, c.Sandbox.Run))(t)
	equal(t, c.speed(), 0)
	equal(t, len(c.entries(ledger.ArmStopped)), 1)
}
