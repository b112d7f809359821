//go:build linux

package e2e_test

import (
	"database/sql"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

// holdAt makes the database refuse to let any sandbox leave a state, which keeps an operation at that stage.
func holdAt(t *testing.T, s *testbed.Server, state string) (reached func() bool, release func()) {
	db := must(sql.Open("sqlite", (&url.URL{Scheme: "file", Path: filepath.Join(s.Dir, "writ.db")}).String()+"?_pragma=busy_timeout(10000)"))(t)
	t.Cleanup(func() { db.Close() })
	held, rows := `sandboxes WHEN old.state = '`+state+`' AND new.state != old.state`, `sandboxes WHERE state = '`+state+`'`
	if state == "snapshotting" {
		held, rows = "snapshots WHEN new.manifest IS NOT NULL", "snapshots WHERE manifest IS NULL AND held_until != 0"
	}
	must(db.Exec(`CREATE TRIGGER hold BEFORE UPDATE ON ` + held + ` BEGIN SELECT RAISE(ABORT, 'held by the test'); END`))(t)
	return func() (found bool) {
		ok(t, db.QueryRow("SELECT EXISTS (SELECT 1 FROM "+rows+")").Scan(&found))
		return found
	}, func() { must(db.Exec("DROP TRIGGER hold"))(t) }
}

func TestAKillAtEachStageLeavesOneExecutionOrOneWholeSnapshot(t *testing.T) {
	slow(t)
	for _, victim := range []string{"server", "workers"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			s := ownServer(t, "--no-worker")
			workers := []*testbed.Worker{joinWorker(t, s, "one"), joinWorker(t, s, "two")}
			b := newBoxOn(t, s, client.SandboxRequest{})
			b.background("", "exec sleep 1000")
			for _, stage := range []string{
				"pause saving", "pause retiring", "move saving", "move retiring", "move placing", "move starting", "fork snapshotting", "fork starting",
			} {
				b.run("", "echo "+stage+" >/work/stage")
				operation, state, _ := strings.Cut(stage, " ")
				reached, release := holdAt(t, s, state)
				go func() {
					request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/v1/sandboxes/"+b.ID+"/"+operation, nil)
					b.asAdmin(request)
					if response, err := http.DefaultClient.Do(request); err == nil {
						response.Body.Close()
					}
				}()
				eventually(t, "it reached "+stage, reached)
				if victim == "server" {
					s.Signal(syscall.SIGKILL)
					release()
					ok(t, s.Start())
				} else {
					workers[0].Signal(syscall.SIGKILL)
					workers[1].Signal(syscall.SIGKILL)
					release()
					ok(t, errors.Join(workers[0].Start(), workers[1].Start()))
				}
				checkWhole(b, workers, stage)
			}
		})
	}
}

// checkWhole waits for rest. The sandbox, and any fork of it, must then have lost nothing, and have one host or none.
func checkWhole(b *box, workers []*testbed.Worker, stage string) {
	t := b.t
	var all []client.Sandbox
	eventually(t, "it came to rest after "+stage, func() bool {
		all = must(b.Sandboxes(ctx, "", client.Page{}))(t).Items
		hosts, running := 0, 0
		for _, w := range workers {
			hosts += len(must(os.ReadDir(w.ExecutionDir("")))(t))
		}
		for _, sandbox := range all {
			if sandbox.State == "running" {
				running++
			} else if sandbox.State != "paused" {
				return false
			}
		}
		return hosts == running
	})
	equal(t, all[len(all)-1].ID, b.ID)
	for _, sandbox := range all {
		each := &box{b.Client, sandbox, t, b.server}
		each.resume()
		equal(t, each.run("", "cat /work/stage; pgrep -cx sleep"), stage+"\n1")
		if sandbox.ID != b.ID {
			ok(t, b.DeleteSandbox(ctx, sandbox.ID))
		}
	}
}
