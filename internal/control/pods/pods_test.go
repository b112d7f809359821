package pods_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/pods/podstest"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/testbed/services"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func refused(t *testing.T, err error, code fault.Code, words string) {
	t.Helper()
	if !fault.Is(err, code) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %s with %q", err, code, words)
	}
}

// world is a real control plane, which sweeps only when it is told to, on a simulated cluster.
type world struct {
	*control.Plane
	t       *testing.T
	cluster *podstest.Cluster
	config  control.Config
	admin   access.Caller
}

var adminKey = "e2b_" + strings.Repeat("0a", 20)

func newWorld(t *testing.T, annotations map[string]string, more ...core.PodTemplate) *world {
	t.Parallel()
	dir, cluster := t.TempDir(), must(podstest.New(append(more, podstest.Pool("pool", annotations))...))
	w := &world{t: t, cluster: cluster, config: control.Config{
		Database: filepath.Join(dir, "db"), Blobs: filepath.Join(dir, "blobs"), MasterKey: filepath.Join(dir, "key"),
		Cluster: cluster, Dial: cluster.Dial, Timing: fleet.Timing{Lease: time.Hour}, Log: slog.New(slog.DiscardHandler),
	}}
	if os.Getenv("WRIT_TEST_POSTGRES") != "" {
		w.config.Database = services.Database(t)
	}
	w.Plane = w.replica()
	t.Cleanup(func() { cluster.Close() })
	cluster.Intake = w.Intake.Handler()
	equal(t, w.Keys.Seed(t.Context(), adminKey+"\r\n"), nil)
	w.admin = must(w.Keys.Authenticate(t.Context(), adminKey))
	return w
}

func (w *world) replica() *control.Plane {
	plane := must(control.Open(w.t.Context(), w.config))
	w.t.Cleanup(func() { plane.Close() })
	return plane
}

func (w *world) sweep() {
	w.SweepOnce()
	w.cluster.Settle()
}

func (w *world) create(request lifecycle.Request) (store.Sandbox, error) {
	return w.Sandboxes.Create(w.t.Context(), w.admin, request)
}

func (w *world) failure(request lifecycle.Request) error {
	_, err := w.create(request)
	return err
}

// pods are by name.
func (w *world) pods() map[string]core.Pod {
	page, _, err := w.cluster.List(w.t.Context(), "")
	found := map[string]core.Pod{}
	for _, pod := range must(page, err) {
		found[pod.Name] = pod
	}
	return found
}

func (w *world) join(name, token string) error {
	_, key := podstest.NewKey()
	_, err := w.Intake.Pods.Join(w.t.Context(), &pb.JoinRequest{Name: name, PodToken: token, PublicKey: key})
	return err
}

var small = lifecycle.Request{Limits: store.Limits{CPUs: 0.25, MemoryMB: 128, DiskMB: 16}}

func TestEachExecutionGetsAPodThatNoOtherHasHad(t *testing.T) {
	w := newWorld(t, map[string]string{"writ/ready": "2"})
	w.sweep()
	ready, first := w.pods(), must(w.create(lifecycle.Request{}))
	equal(t, len(ready), 2)
	equal(t, first.Route.Pod, string(ready[first.Route.Worker].UID))
	equal(t, must(w.Workers(t.Context(), w.admin))[0].Slots, 1)
	old := w.cluster.Worker(first.Route.Worker)

	must(w.Sandboxes.Pause(t.Context(), w.admin, first.ID()))
	refused(t, w.failure(lifecycle.Request{Worker: old.Name}), fault.Conflict, "is a pod")
	second := must(w.Sandboxes.Resume(t.Context(), w.admin, first.ID(), "", false))
	third := must(w.create(lifecycle.Request{}))
	equal(t, len(map[string]bool{first.Route.Pod: true, second.Route.Pod: true, third.Route.Pod: true}), 3)

	w.sweep()
	equal(t, w.pods()[old.Name].Name, "")
	equal(t, []int{len(w.pods()), len(must(w.Workers(t.Context(), w.admin)))}, []int{4, 4})
	equal(t, connect.CodeOf(old.Renew(t.Context())), connect.CodeUnauthenticated)
}

func TestW6NoCallIsSentToAPodThatHasGone(t *testing.T) {
	w := newWorld(t, nil)
	id := must(w.create(small)).ID()
	must(w.Steps.Router.Enter(t.Context(), w.admin, id))
	moved := must(w.Sandboxes.Move(t.Context(), w.admin, id, ""))
	equal(t, must(w.Steps.Router.Enter(t.Context(), w.admin, id)).Sandbox.Route, moved.Route)
}

func TestAPodHasItsSandboxsLimits(t *testing.T) {
	usual := podstest.Pool("usual", map[string]string{"writ/ready": "1", "writ/overhead": `{"cpus": 0.1, "memory_mb": 1024}`})
	usual.Template.Spec.Containers[0].Resources.Requests = core.ResourceList{core.ResourceCPU: resource.MustParse("1")}
	w := newWorld(t, map[string]string{"writ/ready": "1", "writ/limits": `{"memory_mb": 64}`}, usual)
	w.sweep()
	ready := w.pods()
	for want, request := range map[string]lifecycle.Request{"1/2100m 3Gi pooled": {}, "0/2 64Mi pooled": {Limits: store.Limits{MemoryMB: 64}}, "350m/350m 1152Mi ": small} {
		name := must(w.create(request)).Route.Worker
		resources := w.pods()[name].Spec.Containers[0].Resources
		limits := resources.Limits
		equal(t, resources.Requests.Cpu().String()+"/"+limits.Cpu().String()+" "+limits.Memory().String()+" "+map[bool]string{true: "pooled"}[ready[name].Name != ""], want)
	}
}

func TestReplicasShareAPoolAndNeverAPod(t *testing.T) {
	w := newWorld(t, map[string]string{"writ/ready": "4"})
	var all sync.WaitGroup
	replicas, uids := []*control.Plane{w.Plane, w.replica()}, make([]string, 4)
	for _, replica := range replicas {
		all.Go(replica.SweepOnce)
	}
	all.Wait()
	w.cluster.Settle()
	equal(t, len(w.pods()), 4)
	for i := range uids {
		all.Go(func() {
			uids[i] = must(replicas[i%2].Sandboxes.Create(t.Context(), w.admin, lifecycle.Request{})).Route.Pod
		})
	}
	all.Wait()
	equal(t, []int{len(map[string]bool{uids[0]: true, uids[1]: true, uids[2]: true, uids[3]: true}), len(w.pods())}, []int{4, 4})
}

func TestOnlyThePodThatWasOrderedJoinsUnderItsName(t *testing.T) {
	w := newWorld(t, map[string]string{"writ/ready": "1"})
	w.cluster.Set(podstest.State{Unschedulable: true})
	w.sweep()
	for name, pod := range w.pods() {
		uid := string(pod.UID)
		for _, token := range []string{podstest.Token(name, "a namesake"), podstest.Token("another", uid), podstest.Token(name, ""), "nonsense"} {
			equal[error](t, w.join(name, token), fleet.ErrNotOrdered)
		}
		equal[error](t, w.join("unordered", podstest.Token("unordered", uid)), fleet.ErrNotOrdered)
		equal(t, w.join(name, podstest.Token(name, uid)), nil)
		// It has yet to register, so a machine's name would pass on now.
		refused(t, w.join(name, podstest.Token(name, uid)), fault.Conflict, "goes to no other")
		text, _, err := w.NewJoinToken(t.Context(), w.admin)
		_, key := podstest.NewKey()
		_, err = w.Fleet.Join(t.Context(), &pb.JoinRequest{Name: name, Secret: must(mtls.ParseJoinToken(must(text, err))).Secret, PublicKey: key})
		refused(t, err, fault.Conflict, "goes to no other")
	}
	equal(t, len(w.pods()), 1)
}

func TestOrphansAreCollectedAndResidentsAreNot(t *testing.T) {
	w := newWorld(t, nil)
	kept, replaced := must(w.create(small)).Route, must(w.create(small)).Route
	for _, name := range []string{"stray", replaced.Worker} {
		must(w.cluster.Create(t.Context(), &core.Pod{ObjectMeta: meta.ObjectMeta{Name: name}}))
	}
	w.sweep()
	equal(t, len(w.pods()), 1)
	equal(t, string(w.pods()[kept.Worker].UID), kept.Pod)
}

func TestAPodThatLeavesHasItsSandboxMovedOrElsePaused(t *testing.T) {
	w := newWorld(t, map[string]string{"writ/start-timeout": "3s"})
	sandbox := must(w.create(small))
	leave := func() {
		w.cluster.Settle()
		must(w.cluster.Worker(sandbox.Route.Worker).Control().Leave(t.Context(), &pb.LeaveRequest{}))
		sandbox = must(w.Sandboxes.Find(t.Context(), w.admin, sandbox.ID()))
	}
	leave()
	equal(t, []any{sandbox.State, sandbox.Route.Generation}, []any{store.Running, int64(2)})
	w.cluster.Set(podstest.State{Down: true})
	leave()
	equal(t, sandbox.State, store.Paused)
	w.cluster.Set(podstest.State{})
	equal(t, must(w.Sandboxes.Resume(t.Context(), w.admin, sandbox.ID(), "", false)).State, store.Running)
}

func TestAnAPIServerThatIsDownStopsOnlyWhatNeedsANewPod(t *testing.T) {
	w := newWorld(t, map[string]string{"writ/ready": "1"})
	w.sweep()
	w.cluster.Set(podstest.State{Down: true})
	sandbox := must(w.create(lifecycle.Request{}))
	refused(t, w.failure(lifecycle.Request{}), fault.Unavailable, "API server is down")
	_, err := w.Sandboxes.Move(t.Context(), w.admin, sandbox.ID(), "")
	refused(t, err, fault.Unavailable, "API server is down")
	equal(t, must(w.Sandboxes.Find(t.Context(), w.admin, sandbox.ID())).Route, sandbox.Route)
	equal(t, w.Sandboxes.Delete(t.Context(), w.admin, sandbox.ID()), nil)
	w.sweep()

	w.cluster.Set(podstest.State{})
	w.replica().SweepOnce()
	equal(t, w.pods()[sandbox.Route.Worker].Name, "")
}

func TestAPodThatDoesNotStartIsExplainedAndDeleted(t *testing.T) {
	w := newWorld(t, map[string]string{"writ/start-timeout": "4s"})
	w.cluster.Set(podstest.State{Unschedulable: true})
	refused(t, w.failure(small), fault.Unavailable, "Unschedulable")
	equal(t, len(w.pods()), 1)
	w.sweep()
	equal(t, len(w.pods()), 0)
}

func TestMemoryGoesOnlyToAPodThatCanRestoreIt(t *testing.T) {
	w := newWorld(t, nil)
	sandbox := must(w.create(small))
	must(w.Sandboxes.Pause(t.Context(), w.admin, sandbox.ID()))
	w.cluster.Set(podstest.State{Runtime: "another processor"})
	_, err := w.Sandboxes.Resume(t.Context(), w.admin, sandbox.ID(), "", false)
	refused(t, err, fault.SnapshotIncompatible, "from_files")
}

func TestARefusedSandboxGivesItsPodBack(t *testing.T) {
	w := newWorld(t, map[string]string{"writ/ready": "1"})
	run := must(w.create(small)).Run
	equal(t, w.Sandboxes.RevokeRun(t.Context(), w.admin, run), nil)
	w.sweep()
	ready := w.pods()
	refused(t, w.failure(lifecycle.Request{Run: run}), fault.RunRevoked, "")
	must(w.create(lifecycle.Request{}))
	equal(t, w.pods(), ready)
}

func TestARunWaitsForNoMorePodsThanItMayHaveSandboxes(t *testing.T) {
	w := newWorld(t, nil)
	var err error
	for i := 0; i <= lifecycle.MaxSandboxes && err == nil; i++ {
		_, err = w.Sandboxes.Provisioner.Acquire(t.Context(), fleet.Need{Run: "run", Sandbox: strings.Repeat("s", i+1)})
	}
	refused(t, err, fault.LimitExceeded, "64 pods")
}

func TestAPoolThatCannotBeReadIsLeftOut(t *testing.T) {
	var broken []core.PodTemplate
	for key, value := range map[string]string{"writ/ready": "-1", "writ/limits": `{"memory": 1}`, "writ/substrate": "qemu", "writ/start-timeout": "soon"} {
		annotations := map[string]string{"writ/ready": "1"}
		annotations[key] = value
		broken = append(broken, podstest.Pool(key, annotations))
	}
	w := newWorld(t, map[string]string{"writ/ready": "1"}, broken...)
	w.sweep()
	equal(t, len(w.pods()), 1)
	_, err := w.Sandboxes.Provisioner.Acquire(t.Context(), fleet.Need{Substrate: "firecracker"})
	refused(t, err, fault.Unavailable, "no pool of pods for firecracker")
}

func TestW10RenewalsThatShareACommitKeepTheirOwnAnswers(t *testing.T) {
	w := newWorld(t, map[string]string{"writ/ready": "24"})
	w.sweep()
	var all sync.WaitGroup
	for i, worker := range must(w.Workers(t.Context(), w.admin)) {
		all.Go(func() {
			_, err := w.Fleet.Renew(t.Context(), worker.Name, &pb.RenewRequest{Session: int64(1 + i%2), Number: 9})
			if want := []error{nil, fleet.ErrSessionEnded}[i%2]; !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
	all.Wait()
}

func TestTheFirstKeyIsSeededOnce(t *testing.T) {
	w, other := newWorld(t, nil), "e2b_"+strings.Repeat("1b", 20)
	equal(t, w.Keys.Seed(t.Context(), "\uFEFF"+other), nil)
	_, err := w.Keys.Authenticate(t.Context(), other)
	refused(t, err, fault.Unauthenticated, "")
	equal(t, w.Keys.Seed(t.Context(), "hunter2") != nil, true)
}

func TestOnlyAMoveGetsAPodWhenTooManySandboxesWait(t *testing.T) {
	w := newWorld(t, nil)
	equal(t, w.Steps.Store.Write(t.Context(), func(tx store.Tx) (err error) {
		for i := range 512 {
			err = errors.Join(err, tx.PutPod(t.Context(), store.Pod{Name: fmt.Sprint("held-", i), State: store.PodHeld}))
		}
		return err
	}), nil)
	_, err := w.Sandboxes.Provisioner.Acquire(t.Context(), fleet.Need{Run: "run", Sandbox: "new"})
	refused(t, err, fault.Unavailable, "512 sandboxes are waiting")
	must(w.Sandboxes.Provisioner.Acquire(t.Context(), fleet.Need{Run: "run", Sandbox: "moving", Avoid: "old"}))
}

func TestAKnownPodsNameBuysFewTokenReviews(t *testing.T) {
	w := newWorld(t, nil)
	name := must(w.create(small)).Route.Worker
	for range 100 {
		if err := w.join(name, "nonsense"); !errors.Is(err, fleet.ErrNotOrdered) {
			equal(t, err.Error(), "too many pods are joining again")
			return
		}
	}
	t.Error("every token was reviewed")
}
