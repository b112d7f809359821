//go:build linux

package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// putGrant signs a grant with this installation's own keys, and returns the verdict of the sandbox's pod, or nil if that served it.
func (d *demo) putGrant(e client.Execution) error {
	file := filepath.Join(os.TempDir(), "master.key")
	check(os.WriteFile(file, d.keys.Data["master.key"], 0o600))
	db := must(store.Open(ctx, os.Getenv("WRIT_TEST_POSTGRES")))
	defer db.Close()
	keys, worker := must(keyring.Open(ctx, db, must(keyring.OpenMaster(file)))).Keys(), must(db.Worker(ctx, d.sandbox.Execution.Worker))
	transport := must(keys.Identity(mtls.ControlName)).Transport(mtls.WorkerName(worker.Name), worker.PublicKey, new(net.Dialer).DialContext)
	defer transport.CloseIdleConnections()

	route := identity.Route{Sandbox: d.sandbox.ID, Generation: e.Generation, Worker: e.Worker, Substrate: e.Substrate, Attempt: e.Attempt, Pod: e.Pod}
	request := must(http.NewRequest(http.MethodPost, "https://"+worker.Address+pb.CommandServiceListCommandsProcedure, nil))
	request.Header.Set("Content-Type", "application/proto")
	request.Header.Set(guard.GrantHeader, must(grant.Sign(keys.Grant, grant.Grant{Route: route, Purpose: grant.Commands}, time.Now())))
	response := must(transport.RoundTrip(request))
	defer response.Body.Close()
	verdict := guard.Verdict(response)
	require(verdict != nil || response.StatusCode == http.StatusOK, "the pod answered %s", response.Status)
	return verdict
}

func (d *demo) refuseOldIdentity(old core.Pod) {
	stale := d.sandbox.Execution
	stale.Pod = string(old.UID)
	claim("the new pod serves a grant with its own UID", d.putGrant(d.sandbox.Execution), nil)
	claim("it refuses the same grant with the old pod's UID", d.putGrant(stale), identity.ErrRefreshRoute)

	log, _ := runToItsEnd(old.Name, old.Annotations, old.Spec)
	claim("a new pod with the old name cannot join", strings.Contains(log, "not a pod that Writ is waiting for"), true)
	kubectl("label", "pod/"+old.Name, "writ/installation=writ")
	awaitDeleted(old.Name)
	fmt.Println("  ok  with Writ's label, it is collected as an orphan")
}

func testW4() {
	spec := get[core.PodTemplate]("podtemplate/writ-" + substrate).Template.Spec
	spec.Volumes = append(spec.Volumes, core.Volume{Name: "tests", VolumeSource: core.VolumeSource{HostPath: &core.HostPathVolumeSource{Path: os.Getenv("BUILT") + "/tests"}}})
	container := &spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, core.VolumeMount{Name: "tests", MountPath: "/tests", ReadOnly: true})
	container.Command, container.Args = []string{"sh", "-ec", `for test in /tests/*; do "$test" -test.v -test.run ^TestW4; done`}, nil
	container.Env = append(container.Env, []core.EnvVar{{Name: "WRIT_TEST_BIN", Value: "/opt/writ"}, {Name: "WRIT_TEST_SUBSTRATE", Value: substrate}, {Name: "TMPDIR", Value: "/data"}}...)
	log, phase := runToItsEnd("w4", map[string]string{"writ/root": ""}, spec)
	require(phase == core.PodSucceeded && strings.Contains(log, "--- PASS: TestW4AnotherListenerOnTheBridgesPathGetsNothing"), "W4's tests:\n%s", log)
	fmt.Printf("  ok  %d passed, and %d were skipped\n", strings.Count(log, "\n--- PASS"), strings.Count(log, "\n--- SKIP"))
}
