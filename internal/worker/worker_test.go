//go:build linux

package worker_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
)

var key = signing.KeyFromSeed([32]byte{1})

func routeAt(generation int64) identity.Route {
	return identity.Route{Sandbox: "box", Generation: generation, Worker: "one", Substrate: identity.GVisor, Attempt: 2}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// control keeps one execution's ledger, by the rules of Report.
type control struct {
	worker.Uplink

	// fault says of the nth report whether it is lost, or only its answer.
	fault func(n int) (reportLost, answerLost bool)

	mu      sync.Mutex
	reports int
	ledger  []byte
	ending  *pb.Ending
}

func (*control) Register(_ context.Context, request *pb.RegisterRequest) (*pb.RegisterResponse, error) {
	request = &pb.RegisterRequest{Executions: append(request.GetExecutions(), &pb.Execution{})}
	jwks, err := json.Marshal(signing.KeySet{key.ID: key.Public()})
	return &pb.RegisterResponse{Keys: &pb.KeySet{Version: 1, Jwks: jwks}, Session: 1, Wanted: []*pb.Wanted{{Execution: request.GetExecutions()[0]}}}, err
}

func (*control) Renew(context.Context, *pb.RenewRequest) (*pb.RenewResponse, error) {
	return &pb.RenewResponse{LeaseMs: 60_000}, nil
}

func (*control) Listen(ctx context.Context, _ *pb.ListenRequest) (*pb.ListenResponse, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (c *control) Report(_ context.Context, report *pb.ReportRequest) (*pb.ReportResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var reportLost, answerLost bool
	if c.reports++; c.fault != nil {
		reportLost, answerLost = c.fault(c.reports)
	}
	if !reportLost && c.ending == nil && report.GetOffset() == int64(len(c.ledger)) {
		c.ledger, c.ending = append(c.ledger, report.GetLines()...), report.GetEnding()
	}
	if reportLost || answerLost {
		return nil, errors.New("the connection broke")
	}
	return &pb.ReportResponse{Offset: int64(len(c.ledger))}, nil
}

func (c *control) has(t *testing.T, want string) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if string(c.ledger) != want {
		t.Fatalf("the ledger's %d bytes are not the %d that were expected", len(c.ledger), len(want))
	}
}

// machine is a worker's directory.
type machine struct {
	*testing.T
	dir     string
	control *control
	handler http.Handler
	// session is the one that executions are placed in.
	session int64
	pod     string
	// asks is set if its hosts have questions.
	asks bool
}

func newMachine(t *testing.T) *machine {
	return &machine{T: t, dir: t.TempDir(), control: &control{}, session: 1}
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, "executions", "box", name) }

func (m *machine) write(name, content string) {
	m.Helper()
	ok(m.T, os.MkdirAll(m.path(""), 0o700))
	ok(m.T, os.WriteFile(m.path(name), []byte(content), 0o600))
}

// leave writes the record of a running execution, as an earlier worker would.
func (m *machine) leave(route identity.Route, edits ...func(*evidence.Process)) evidence.Process {
	m.Helper()
	host := startHost(m.T, m.path("host"))
	recorded := host
	for _, edit := range edits {
		edit(&recorded)
	}
	bootID, err := evidence.BootID()
	ok(m.T, err)
	record, err := json.Marshal(map[string]any{"version": 1, "route": route, "boot_id": bootID, "activated": true, "asks": m.asks, "processes": evidence.Sandbox{Bridge: recorded, Kernel: recorded}})
	ok(m.T, err)
	m.write("record.json", string(record))
	return host
}

// config names no host program, so a Start that is let through fails with 503.
func (m *machine) config() worker.Config {
	return worker.Config{Name: "one", Pod: m.pod, Dir: m.dir, GuestBinary: "/proc/version", Control: m.control, Log: slog.New(slog.DiscardHandler)}
}

func (m *machine) join() {
	m.Helper()
	w, err := worker.New(m.config())
	ok(m.T, err)
	m.Cleanup(w.Close)
	ctx, cancel := context.WithTimeout(m.Context(), time.Minute)
	defer cancel()
	ok(m.T, w.Join(ctx, "unused"))
	m.handler = w.Handler()
}

func (m *machine) sign(key signing.Key, route identity.Route, purpose grant.Purpose, at time.Time) string {
	m.Helper()
	token, err := grant.Sign(key, grant.Grant{Route: route, Purpose: purpose}, at)
	ok(m.T, err)
	return token
}

func (m *machine) send(procedure, token string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(http.MethodPost, procedure, nil), httptest.NewRecorder()
	if procedure == start {
		body, err := proto.Marshal(&pb.StartRequest{Session: m.session})
		ok(m.T, err)
		request = httptest.NewRequest(http.MethodPost, procedure, bytes.NewReader(body))
	}
	request.Header.Set("Content-Type", "application/proto")
	request.Header.Set(guard.GrantHeader, token)
	m.handler.ServeHTTP(answer, request)
	return answer
}

func (m *machine) call(procedure string, route identity.Route) *httptest.ResponseRecorder {
	return m.send(procedure, m.sign(key, route, purposes[procedure], time.Now()))
}

func (m *machine) expect(procedure string, route identity.Route, status int) {
	m.Helper()
	if answer := m.call(procedure, route); answer.Code != status {
		m.Fatalf("%s for %s: got %d %s, want %d", procedure, route, answer.Code, answer.Body, status)
	}
}

// refused checks that an answer is the verdict and nothing else.
func (m *machine) refused(what string, answer *httptest.ResponseRecorder, want error) {
	m.Helper()
	if got := guard.Verdict(answer.Result()); !errors.Is(got, want) || answer.Body.Len() > 0 || len(answer.Header()) != 1 {
		m.Errorf("%s: got %d %v %q, want only %q", what, answer.Code, answer.Header(), answer.Body, want)
	}
}

const start, stop, flush = pb.WorkerServiceStartProcedure, pb.WorkerServiceStopProcedure, pb.WorkerServiceFlushProcedure

// purposes has the worker's own procedures, and one of each service that it relays.
var purposes = map[string]grant.Purpose{
	start: grant.Lifecycle, stop: grant.Lifecycle, flush: grant.Lifecycle,
	pb.StepServiceOpenProcedure: grant.Steps, pb.CommandServiceSignalProcedure: grant.Commands, pb.FileServiceStatProcedure: grant.Files,
}

func TestW2TheRecordedRouteIsAdmitted(t *testing.T) {
	m := newMachine(t)
	host := m.leave(routeAt(7))
	m.join()
	m.expect(flush, routeAt(7), http.StatusOK)
	m.expect(start, routeAt(7), http.StatusOK)
	for _, procedure := range []string{pb.StepServiceOpenProcedure, pb.CommandServiceSignalProcedure, pb.FileServiceStatProcedure} {
		m.expect(procedure, routeAt(7), http.StatusTeapot)
	}
	m.expect(stop, routeAt(7), http.StatusOK)
	if host.Exists() {
		t.Error("the host outlived Stop")
	}
}

func TestW2AnotherIncarnationIsToldToRefresh(t *testing.T) {
	attempt, otherWorker, substrate := routeAt(7), routeAt(7), routeAt(7)
	attempt.Attempt, otherWorker.Worker, substrate.Substrate = 1, "two", "firecracker"
	for name, test := range map[string]struct{ recorded, granted identity.Route }{
		"8 at 7": {routeAt(7), routeAt(8)}, "7 at 8": {routeAt(8), routeAt(7)},
		"attempt": {routeAt(7), attempt}, "worker": {routeAt(7), otherWorker}, "substrate": {routeAt(7), substrate},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			host := m.leave(test.recorded)
			m.join()
			for procedure := range purposes {
				m.refused(procedure, m.call(procedure, test.granted), identity.ErrRefreshRoute)
			}
			if !host.Exists() {
				t.Error("a refused call ended the host")
			}
		})
	}
}

func TestW5ABadGrantIsDeniedAndLearnsNothing(t *testing.T) {
	m := newMachine(t)
	m.leave(routeAt(7))
	m.join()
	impostor := signing.KeyFromSeed([32]byte{2})
	impostor.ID = key.ID
	for procedure, purpose := range purposes {
		// A stale route must not turn a denial into a refresh.
		for _, route := range []identity.Route{routeAt(7), routeAt(8)} {
			tokens := map[string]string{
				"no grant": "", "another signature": m.sign(impostor, route, purpose, time.Now()),
				"expired": m.sign(key, route, purpose, time.Now().Add(-time.Hour)),
			}
			for _, other := range purposes {
				if other != purpose {
					tokens["for "+string(other)] = m.sign(key, route, other, time.Now())
				}
			}
			for name, token := range tokens {
				m.refused(procedure+", "+name, m.send(procedure, token), identity.ErrDeny)
			}
		}
	}
}

func TestW5AnotherSandboxIsDenied(t *testing.T) {
	m := newMachine(t)
	m.leave(routeAt(7))
	m.join()
	here := routeAt(7)
	here.Sandbox = "other"
	elsewhere, substrate, path := here, here, here
	elsewhere.Worker, substrate.Substrate, path.Sandbox = "two", "firecracker", "other/sub"
	for procedure := range purposes {
		routes := []identity.Route{elsewhere, substrate, path}
		// A new sandbox of this worker's may be started or stopped.
		if procedure != start && procedure != stop {
			routes = append(routes, here)
		}
		for _, route := range routes {
			m.refused(procedure+" for "+route.String(), m.call(procedure, route), identity.ErrDeny)
		}
	}
}

func TestW2APodWithAnothersNameGetsNothingThatWasMeantForThat(t *testing.T) {
	for _, uid := range []string{"old", ""} {
		own, meant := routeAt(7), routeAt(7)
		own.Pod, meant.Pod = "new", uid
		empty, resident := newMachine(t), newMachine(t)
		empty.pod, resident.pod = own.Pod, own.Pod
		resident.leave(own)
		empty.join()
		resident.join()
		for procedure := range purposes {
			empty.refused(procedure, empty.call(procedure, meant), identity.ErrDeny)
			resident.refused(procedure, resident.call(procedure, meant), identity.ErrRefreshRoute)
		}
		empty.expect(stop, own, http.StatusOK)
		resident.expect(flush, own, http.StatusOK)
	}
}

func TestW2AStartAfterStopIsRefused(t *testing.T) {
	for _, running := range []bool{true, false} {
		t.Run(fmt.Sprint("running ", running), func(t *testing.T) {
			m := newMachine(t)
			if running {
				m.leave(routeAt(7))
			}
			m.join()
			m.expect(stop, routeAt(7), http.StatusOK)
			m.expect(stop, routeAt(7), http.StatusOK)
			m.refused("the same generation", m.call(start, routeAt(7)), identity.ErrRefreshRoute)
			m.refused("an earlier generation", m.call(start, routeAt(6)), identity.ErrRefreshRoute)
			if left, err := os.ReadDir(m.path("..")); err != nil || len(left) > 0 {
				t.Errorf("the directory holds %v, %v", left, err)
			}
			m.expect(start, routeAt(8), http.StatusServiceUnavailable)
		})
	}
}

func TestW10AStartFromAnEarlierSessionIsRefused(t *testing.T) {
	m := newMachine(t)
	m.join()
	m.session--
	m.expect(start, routeAt(7), http.StatusConflict)
}

func TestW5AnEndedExecutionIsToldToRefreshAfterARestart(t *testing.T) {
	m := newMachine(t)
	m.leave(routeAt(7))
	m.join()
	m.expect(stop, routeAt(7), http.StatusOK)
	m.join()
	m.refused("a stale route", m.call(pb.FileServiceStatProcedure, routeAt(7)), identity.ErrRefreshRoute)
}

func TestW4AHostThatRunsAnotherProgramGetsNoCall(t *testing.T) {
	m := newMachine(t)
	m.leave(routeAt(7), func(p *evidence.Process) { p.Executable.Inode++ })
	m.join()
	m.refused("a call", m.call(pb.FileServiceStatProcedure, routeAt(7)), identity.ErrRefreshRoute)
}

func TestW4AProcessThatReusedAHostsPIDIsLeftAlone(t *testing.T) {
	m := newMachine(t)
	bystander := m.leave(routeAt(7), func(p *evidence.Process) { p.Started-- })
	m.join()
	m.expect(stop, routeAt(7), http.StatusOK)
	if reason := m.control.ending.GetReason(); !bystander.Exists() || reason != "its host died" {
		t.Fatalf("the execution ended because %q, and that the process lives is %t", reason, bystander.Exists())
	}
}

func TestARecordOfANewerVersionIsRefusedAndKept(t *testing.T) {
	for _, record := range []string{`{"version":2}`, `{"route":"of another shape","version":2}`} {
		m := newMachine(t)
		m.write("record.json", record)
		if _, err := worker.New(m.config()); err == nil || !strings.Contains(err.Error(), "newer Writ") {
			t.Errorf("%s: got %v", record, err)
		}
		if kept, err := os.ReadFile(m.path("record.json")); string(kept) != record {
			t.Errorf("%s is now %q, %v", record, kept, err)
		}
	}
}

// manyLines fill several reports.
func manyLines() string {
	var lines strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&lines, `{"kind":"use","path":"/%d"}`+"\n", i)
	}
	return lines.String()
}

func TestC10AJournalReachesTheLedgerOnceThoughReportsFail(t *testing.T) {
	lines := manyLines()
	// The five reports ask for the offset, carry three parts, and carry the ending.
	for failing := 1; failing <= 5; failing++ {
		for _, lost := range []string{"report", "answer"} {
			t.Run(fmt.Sprint(lost, " ", failing), func(t *testing.T) {
				t.Parallel()
				m := newMachine(t)
				m.control.fault = func(n int) (bool, bool) { return n == failing && lost == "report", n == failing }
				m.leave(routeAt(7), func(p *evidence.Process) { p.Started-- })
				m.write("journal", lines+`{"kind":"unfini`)
				m.join()
				m.control.has(t, lines)
				if m.control.ending == nil || m.control.reports <= failing {
					t.Errorf("after %d reports the ending is %v", m.control.reports, m.control.ending)
				}
			})
		}
	}
}

func TestC10ANewWorkerCarriesOnWhereTheLedgerStands(t *testing.T) {
	m, lines := newMachine(t), manyLines()
	reported := strings.Index(lines, "\n") + 1
	m.control.ledger = []byte(lines[:reported])
	m.leave(routeAt(7))
	m.write("journal", strings.Repeat("\x00", reported)+lines[reported:])
	m.join()
	m.expect(flush, routeAt(7), http.StatusOK)
	m.control.has(t, lines)
}

func TestC10FlushFailsWhileTheLedgerCannotBeReached(t *testing.T) {
	m := newMachine(t)
	m.control.fault = func(int) (bool, bool) { return true, false }
	m.leave(routeAt(7))
	m.write("journal", "{}\n")
	m.join()
	m.expect(flush, routeAt(7), http.StatusInternalServerError)
}
