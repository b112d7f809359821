//go:build linux

package main

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite" // the driver

	"github.com/writ-sandbox/writ/client"
)

// revocation is timed until the upstream sees its connection end, after which no byte can come.
func (b *bench) revocation() error {
	upstream, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer upstream.Close()
	policy := fmt.Sprintf(`{scope: [{type: tcp, host: db.test, ports: [1]}], upstreams: {db.test: {origin: "tcp://%s"}}}`, upstream.Addr())
	_, policyErr := b.server.Admin.PutPolicy(b.ctx, "revocation", []byte(policy))
	sandbox, sandboxErr := b.create("revocation")
	db, dbErr := sql.Open("sqlite", filepath.Join(b.dir, "baseline.db")+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	if err := errors.Join(policyErr, sandboxErr, dbErr); err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.Exec("CREATE TABLE lines (line TEXT)"); err != nil {
		return err
	}
	baseline := timed(func() error {
		_, commitErr := db.Exec("INSERT INTO lines VALUES (hex(randomblob(150)))")
		_, callErr := b.server.Admin.Sandbox(b.ctx, sandbox)
		return errors.Join(commitErr, callErr)
	})
	times, err := takeTurns(10*b.rounds, func() (time.Duration, error) { return b.revokeOnce(sandbox, upstream) }, baseline)
	if err != nil {
		return err
	}
	ratio := float64(times[0].quantile(0.99)) / float64(times[1].quantile(0.99))
	b.table.ratio("Revoke call to the upstream's last byte (ratio of p99)", times[0].String(), "a durable commit and an API call", times[1].String(), ratio, 3)
	return b.server.Admin.DeleteSandbox(b.ctx, sandbox)
}

func (b *bench) revokeOnce(sandbox string, upstream net.Listener) (time.Duration, error) {
	started, err := b.server.Admin.OpenStep(b.ctx, sandbox, client.StepRequest{Step: "bench", Capabilities: []client.Capability{client.TCP("db.test", 1)}})
	if err == nil {
		_, err = b.server.Admin.Exec(b.ctx, sandbox, client.ExecRequest{
			Argv: []string{"bash", "-c", "exec 3<>/dev/tcp/db.test/1; while echo x >&3; do read -t 0.005 <&3; done"},
			Step: client.StepChoice{ID: started.ID}, Background: true,
		})
	}
	if err != nil {
		return 0, err
	}
	conn, err := upstream.Accept()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if _, err := io.ReadFull(conn, make([]byte, 20)); err != nil {
		return 0, err
	}
	ended := make(chan time.Time, 1)
	go func() {
		_, _ = io.Copy(io.Discard, conn) // it ends with a reset
		ended <- time.Now()
	}()
	called := time.Now()
	if _, err := b.server.Admin.RevokeStep(b.ctx, started.ID); err != nil {
		return 0, err
	}
	// The guest prepares for its next step now, which is no part of what comes next in turn.
	time.Sleep(20 * time.Millisecond)
	return (<-ended).Sub(called), nil
}
