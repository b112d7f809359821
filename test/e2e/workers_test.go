//go:build linux

package e2e_test

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func TestAJoinTokenAdmitsOneWorker(t *testing.T) {
	s := ownServer(t)
	first := joinWorker(t, s, "first")
	refusedWorker := func(w testbed.Worker) {
		t.Helper()
		if w.Dir = t.TempDir(); w.Start() == nil {
			w.Stop()
			t.Fatalf("%s joined", w.Name)
		}
	}
	second := *first
	second.Name = "second"
	refusedWorker(second)
	second.Token = must(server(t).Admin.CreateJoinToken(ctx))(t).Token
	refusedWorker(second)
	refusedWorker(*must(s.NewWorker("first", ""))(t))
	equal(t, len(must(s.Admin.Workers(ctx))(t).Items), 2)

	tenant := s.Admin.WithKey(must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: "k", Tenant: "other", Role: "admin"}))(t).Key)
	refused(t, errorOf(tenant.CreateJoinToken(ctx)), "not_permitted")
	refused(t, tenant.DrainWorker(ctx, "first"), "not_permitted")
	refused(t, tenant.RemoveWorker(ctx, "first"), "not_permitted")

	first.Signal(syscall.SIGTERM)
	ok(t, s.Admin.RemoveWorker(ctx, "first"))
	equal(t, first.Start() == nil && workerNamed(t, s, "first").State == "ready", false)
}

func TestAWorkersCertificateIsRenewed(t *testing.T) {
	slow(t)
	s := ownServer(t, "--no-worker", "--lease", "4s", "--worker-certificate", "6s")
	w := joinWorker(t, s, "one")
	time.Sleep(8 * time.Second)
	w.Signal(syscall.SIGTERM)

	var stored struct{ Certificates [][]byte }
	ok(t, json.Unmarshal(must(os.ReadFile(filepath.Join(w.Dir, "worker.json")))(t), &stored))
	equal(t, must(x509.ParseCertificate(stored.Certificates[0]))(t).NotAfter.After(time.Now()), true)
	ok(t, w.Start())
	newBoxOn(t, s, client.SandboxRequest{}).run("", "true")
}

func TestSandboxesArePlacedByCapacity(t *testing.T) {
	s := ownServer(t, "--slots", "1")
	joinWorker(t, s, "two", "--slots", "2")
	placed := map[string][]*box{}
	for range 3 {
		b := newBoxOn(t, s, client.SandboxRequest{})
		placed[b.Execution.Worker] = append(placed[b.Execution.Worker], b)
	}
	equal(t, len(placed["two"]), 2)
	refused(t, errorOf(s.Admin.CreateSandbox(ctx, client.SandboxRequest{})), "unavailable")
	b := placed["local"][0]
	refused(t, errorOf(b.Move(ctx, b.ID, client.Placement{Worker: "two"})), "unavailable")
	refused(t, errorOf(b.Move(ctx, b.ID, client.Placement{Worker: "nobody"})), "not_found")
	equal(t, b.state().Execution, b.Execution)

	ok(t, b.DeleteSandbox(ctx, b.ID))
	refused(t, b.RemoveWorker(ctx, "two"), "conflict")
	ok(t, b.DrainWorker(ctx, "two"))
	var fates []string
	for _, b := range placed["two"] {
		fates = append(fates, b.state().State+" "+b.state().Execution.Worker)
	}
	slices.Sort(fates)
	equal(t, fmt.Sprint(fates), "[paused two running local]")
	equal(t, workerNamed(t, s, "two").State, "draining")
	refused(t, errorOf(s.Admin.CreateSandbox(ctx, client.SandboxRequest{})), "unavailable")
	ok(t, b.UndrainWorker(ctx, "two"))
	equal(t, newBoxOn(t, s, client.SandboxRequest{}).Execution.Worker, "two")
}

func TestADrainGoesOnThoughASandboxIsDeleted(t *testing.T) {
	s := ownServer(t)
	for delay := time.Duration(0); delay < 60*time.Millisecond; delay += 10 * time.Millisecond {
		b := newBoxOn(t, s, client.SandboxRequest{})
		// An operation that follows another at once waits a moment before it begins.
		must(b.Reactivate(ctx, b.ID))(t)
		deleted := make(chan error, 1)
		time.AfterFunc(delay, func() { deleted <- b.DeleteSandbox(ctx, b.ID) })
		ok(t, errors.Join(b.DrainWorker(ctx, "local"), <-deleted, b.UndrainWorker(ctx, "local")))
	}
}

func TestAFailedUploadLeavesTheSourceRunning(t *testing.T) {
	s := ownServer(t, "--no-worker")
	joinWorker(t, s, "one")
	b := newBoxOn(t, s, client.SandboxRequest{})
	talk, blobs := b.talk(b.open(), repl), filepath.Join(s.Dir, "snapshots")
	ok(t, errors.Join(os.Remove(blobs), os.WriteFile(blobs, nil, 0o600)))
	refused(t, errorOf(b.Move(ctx, b.ID, client.Placement{})), "unavailable")
	refused(t, errorOf(b.Fork(ctx, b.ID, client.Placement{})), "unavailable")
	equal(t, talk.ask("hostname"), b.ID+"-1")
	ok(t, errors.Join(os.Remove(blobs), os.Mkdir(blobs, 0o700)))
	b.move("")
	equal(t, talk.ask("hostname"), b.ID+"-2")
}

func TestAFullDiskLeavesTheSourceRunning(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	s, dir := ownServer(t, "--no-worker"), t.TempDir()
	ok(t, syscall.Mount("small", dir, "tmpfs", 0, "size=40m"))
	t.Cleanup(func() { ok(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	startWorker(t, s, must(s.NewWorker("one", dir))(t))
	b := newBoxOn(t, s, client.SandboxRequest{})
	talk := b.talk("", `big=$(head -c 60000000 /dev/zero | tr '\0' x); echo ready; read -r; echo ${#big}`)
	talk.until("ready")
	_, err := b.Pause(ctx, b.ID)
	refused(t, err, "unavailable")
	contains(t, strings.ToLower(err.Error()), "no space")
	talk.send("\n")
	equal(t, talk.line(), "60000000")
}
