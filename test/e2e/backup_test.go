//go:build linux

package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/testbed"
	"github.com/writ-sandbox/writ/internal/testbed/services"
)

func sharedStores(t *testing.T) []string {
	return []string{"--database", services.Database(t), "--blobs", services.Bucket(t)}
}

func ownStores(*testing.T) []string { return nil }

// restored starts a server from a backup of another.
func restored(t *testing.T, of *testbed.Server, file string, args ...string) *testbed.Server {
	t.Helper()
	s := testbed.NewServer(of.Bin, t.TempDir(), args...)
	contains(t, writWorks(t, of, slices.Concat([]string{"restore", file, "--data", s.Dir}, args)...), "ledgers verify")
	s.AdminKey = of.AdminKey
	ok(t, s.Start())
	t.Cleanup(func() { ok(t, s.Stop()) })
	return s
}

func TestC8ARestoredBackupBringsBackNoStepAndNoBudget(t *testing.T) {
	slow(t)
	for name, stores := range map[string][2]func(*testing.T) []string{
		"SQLite": {ownStores, ownStores}, "SQLite to PostgreSQL": {ownStores, sharedStores}, "PostgreSQL to SQLite": {sharedStores, ownStores},
	} {
		t.Run(name, func(t *testing.T) {
			master, file := []string{"--master-key", filepath.Join(t.TempDir(), "key")}, filepath.Join(t.TempDir(), "writ.tar")
			from, into := append(stores[0](t), master...), append(stores[1](t), master...)
			s, service := ownServer(t, from...), newUpstream(t, nil)
			saved := newBoxOn(t, s, client.SandboxRequest{Policy: withSecret(t, s, service, ""), ResumeOnDemand: true})
			unsaved := newBoxOn(t, s, client.SandboxRequest{Policy: withSecret(t, s, service, "budget: {steps: 5, escalations: 2}")})
			step := saved.open(getAPI, client.Write("/work"))
			saved.background(step, "while :; do echo >>/work/ticks; sleep 0.05; done")
			saved.background("", "exec sleep 1001")
			saved.run("", "echo kept >/work/file; until [ -s /work/ticks ]; do sleep 0.05; done")
			must(saved.CreateSnapshot(ctx, saved.ID))(t)
			session, runKey := must(s.Admin.StartSession(ctx))(t).Key, must(s.Admin.CreateRun(ctx, client.RunRequest{}))(t).Key
			token := must(saved.CreatePortToken(ctx, saved.ID, 8000, client.PortTokenRequest{}))(t).Token
			must(saved.SharePort(ctx, saved.ID, 8000, client.Sharing{Public: true}))(t)
			before := saved.export()
			writWorks(t, s, "backup", file)
			must(saved.RevokeStep(ctx, step))(t)
			unsaved.open(getAPI)

			again := restored(t, s, file, into...)
			saved, unsaved = saved.through(again), unsaved.through(again)
			equal(t, must(saved.Step(ctx, step))(t).State, "revoked")
			equal(t, saved.state().State, "paused")
			equal(t, unsaved.state().State, "lost")
			refused(t, errorOf(again.Admin.WithKey(session).Me(ctx)), "unauthenticated")
			refused(t, errorOf(again.Admin.WithKey(runKey).Me(ctx)), "unauthenticated")
			equal(t, saved.portRequest("/").StatusCode, http.StatusUnauthorized)
			equal(t, saved.portRequest("/", with("Writ-Port-Token", token)).StatusCode, http.StatusUnauthorized)
			refused(t, errorOf(saved.Exec(ctx, saved.ID, shell("", "true"))), "sandbox_paused")
			must(ledger.Verify(bytes.NewReader(before), publishedKeys(t, again)))(t)
			equal(t, bytes.HasPrefix(saved.export(), before[:bytes.LastIndex(before, []byte(`{"seq"`))]), true)
			equal(t, len(saved.entries(ledger.Gap)), 1)

			equal(t, saved.resume().Execution.Generation > 1000, true)
			equal(t, saved.run("", `rm /work/ticks; sleep 0.3; grep -qa '^sleep.1001' /proc/[0-9]*/cmdline; curl -sf https://api.test/; cat /work/*`), "kept")
			equal(t, service.received(), "GET api.test/ the-value")
			refused(t, errorOf(saved.Exec(ctx, saved.ID, shell(step, "true"))), "step_ended")
			equal(t, unsaved.itsRun().Spent.Escalations, 2)
			successor := newBoxOn(t, again, client.SandboxRequest{Run: unsaved.Sandbox.Run})
			refused(t, errorOf(successor.OpenStep(ctx, successor.ID, client.StepRequest{Step: "s", Capabilities: []client.Capability{getAPI}})), "budget_exhausted")
			_, entries := acts(t, again, again.Admin, "")
			equal(t, entries[len(entries)-2].Kind, ledger.BackupRestored)
			writFails(t, s, "restore into", slices.Concat([]string{"restore", file, "--data", s.Dir + "-more"}, into, occupied(t, into, s))...)
		})
	}
}

// occupied names a data directory that has something, unless the flags name a database that does.
func occupied(t *testing.T, flags []string, s *testbed.Server) []string {
	if slices.Contains(flags, "--database") {
		return nil
	}
	dir := t.TempDir()
	ok(t, os.WriteFile(filepath.Join(dir, "writ.db"), []byte(s.URL), 0o600))
	return []string{"--data", dir}
}

func TestABackupHasImagesAndVolumesAndNoByteOfItCanChange(t *testing.T) {
	t.Parallel()
	s, file := ownServer(t), filepath.Join(t.TempDir(), "writ.tar")
	master := filepath.Join(s.Dir, "master.key")
	template, _ := build(t, s.Admin, client.Recipe{Archive: uploadImage(t, s.Admin, smallImage(t, v1.Config{}))})
	status, _ := call(t, s, s.AdminKey, "POST", "/volumes", `{"name": "data"}`)
	equal(t, status, http.StatusCreated)
	mounting := `{"templateID": "base", "volumeMounts": [{"name": "data", "path": "/mnt/data"}]}`
	b := e2bBoxOn(t, s, mounting)
	b.run("", `cd /mnt/data; mkdir -p 'a b/é'; echo kept >'a b/é/f'; chmod 750 'a b/é/f'; touch $'\xff'; ln a*/*/f twin; truncate -s 2G sparse; ln -s `+strconv.Quote(master)+` link`)
	must(s.Admin.PutSecret(ctx, "api", "the-value"))(t)
	refused(t, errorOf(newKey(t, s, client.KeyRequest{Role: "admin", Tenant: "other"}).Backup(ctx)), "not_permitted")
	contains(t, writWorks(t, s, "backup", file), `/sparse": its volume's sparse files`)
	whole := must(os.ReadFile(file))(t)
	for _, secret := range []string{"the-value", s.AdminKey, string(must(os.ReadFile(master))(t))} {
		equal(t, bytes.Contains(whole, []byte(secret)), false)
	}

	contains(t, writWorks(t, s, "restore", file, "--check", "--master-key", master), "is whole")
	for cause, content := range map[string][]byte{
		"damaged or edited": bytes.Replace(whole, []byte(`"other"`), []byte(`"otter"`), 1), "cut short": whole[:len(whole)-2048], "not a backup": []byte("scope: []"),
	} {
		bad, dir := filepath.Join(t.TempDir(), "bad"), t.TempDir()
		ok(t, os.WriteFile(bad, content, 0o600))
		writFails(t, s, cause, "restore", bad, "--master-key", master, "--data", dir)
		equal(t, len(must(os.ReadDir(dir))(t)), 0)
	}
	writFails(t, s, "another master key", "restore", file, "--check", "--master-key", filepath.Join(server(t).Dir, "master.key"))
	writFails(t, s, "--master-key must name", "restore", file, "--data", t.TempDir())

	again := restored(t, s, file, "--master-key", master)
	newBoxOn(t, again, client.SandboxRequest{Template: template})
	b = e2bBoxOn(t, again, mounting)
	equal(t, b.run("", `cd /mnt/data; [ -e $'\xff' ]; echo more >>twin; cat a*/*/f; stat -c %a a*/*/f; readlink link`), "kept\nmore\n750\n"+master)
}

func TestRetentionRemovesWholeRunsOnceTheyAreExported(t *testing.T) {
	slow(t)
	for name, stores := range map[string]func(*testing.T) []string{"SQLite": ownStores, "PostgreSQL": sharedStores} {
		t.Run(name, func(t *testing.T) {
			archive := t.TempDir()
			s := ownServer(t, append(stores(t), "--master-key", filepath.Join(t.TempDir(), "key"), "--retain", "2s", "--retain-export", archive)...)
			policy := putPolicy(t, s, anyFiles)
			live, kept := newBoxOn(t, s, client.SandboxRequest{}), newBoxOn(t, s, client.SandboxRequest{})
			must(kept.CreateSnapshot(ctx, kept.ID))(t)
			ok(t, kept.DeleteSandbox(ctx, kept.ID))
			stuck := newBoxOn(t, s, client.SandboxRequest{})
			ok(t, os.WriteFile(filepath.Join(archive, stuck.Sandbox.Run), nil, 0o600))
			ok(t, stuck.DeleteSandbox(ctx, stuck.ID))
			run := must(s.Admin.CreateRun(ctx, client.RunRequest{Policy: policy}))(t)
			over := newBoxOn(t, s, client.SandboxRequest{Run: run.ID})
			step := over.open()
			ok(t, over.DeleteSandbox(ctx, over.ID))
			whole := over.entries()

			eventually(t, "the run was removed", func() bool { return client.ErrorCode(errorOf(s.Admin.Run(ctx, run.ID))) == "not_found" })
			refused(t, errorOf(s.Admin.Step(ctx, step)), "not_found")
			refused(t, errorOf(s.Admin.WithKey(run.Key).Me(ctx)), "unauthenticated")
			contains(t, writWorks(t, s, "ledger", "verify", filepath.Join(archive, run.ID, "ledger.jsonl"), "--key", filepath.Join(archive, run.ID, "keys.json")),
				fmt.Sprintf("%s is whole: %d entries", run.ID, len(whole)-1))
			for _, b := range []*box{live, kept, stuck} {
				b.export()
			}
			_, entries := acts(t, s, s.Admin, "")
			removed := entries[len(entries)-2]
			equal(t, strings.Join([]string{string(removed.Kind), removed.Name, removed.Metadata["hash"]}, " "), "run.removed "+run.ID+" "+whole[len(whole)-1].Prev)

			// A backup has every row that is left.
			eventually(t, "no row of the run was left", func() bool { return !strings.Contains(writWorks(t, s, "backup", "-"), `"`+over.ID+`"`) })
		})
	}
}

func e2bBoxOn(t *testing.T, s *testbed.Server, body string) *box {
	t.Helper()
	var made e2bAnswer
	status, text := call(t, s, s.AdminKey, "POST", "/sandboxes", body)
	if json.Unmarshal([]byte(text), &made) != nil || status != http.StatusCreated {
		t.Fatal(text)
	}
	return &box{s.Admin, must(s.Admin.Sandbox(ctx, made.SandboxID))(t), t, s}
}
