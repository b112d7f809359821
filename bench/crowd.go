//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/pods/podstest"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// crowd is a real control plane in this process, among many running sandboxes.
type crowd struct {
	*control.Plane
	ctx      context.Context
	cluster  *podstest.Cluster
	admin    access.Caller
	database string
	// served have been created through the control plane, and the sandboxes of workers are copies of those.
	served  []string
	workers []*podstest.Worker
	turn    atomic.Int64
}

// newCrowd uses PostgreSQL under test/services, and otherwise SQLite.
func (b *bench) newCrowd(size int) (c *crowd, err error) {
	c = &crowd{ctx: b.ctx, database: "SQLite"}
	dir, dirErr := os.MkdirTemp(b.dir, "crowd")
	if c.cluster, err = podstest.New(podstest.Pool("bench", nil)); cmp.Or(dirErr, err) != nil {
		return nil, cmp.Or(dirErr, err)
	}
	config := control.Config{
		Database: filepath.Join(dir, "db"), Blobs: filepath.Join(dir, "blobs"), MasterKey: filepath.Join(dir, "key"),
		// Nothing renews unless that is being measured.
		Cluster: c.cluster, Dial: c.cluster.Dial, Timing: fleet.Timing{Lease: time.Hour}, Log: slog.New(slog.DiscardHandler),
	}
	if server := os.Getenv("WRIT_TEST_POSTGRES"); server != "" {
		location, err := url.Parse(server)
		if err != nil {
			return nil, err
		}
		location.Path, c.database = filepath.Base(dir), "PostgreSQL"
		config.Database = location.String()
		if err := execute(b.ctx, server, "CREATE DATABASE "+location.Path); err != nil {
			return nil, err
		}
		defer execute(b.ctx, config.Database, "ANALYZE") //nolint:errcheck // autovacuum would have, by the time that there are so many
	}
	if c.Plane, err = control.Open(b.ctx, config); err != nil {
		return nil, err
	}
	c.cluster.Intake = c.Intake.Handler()
	return c, c.fill(size)
}

func execute(ctx context.Context, location, statement string) error {
	connection, err := pgx.Connect(ctx, location)
	if err != nil {
		return err
	}
	defer connection.Close(ctx)
	_, err = connection.Exec(ctx, statement)
	return err
}

func (c *crowd) fill(size int) (err error) {
	const served, atOnce = 16, 100
	key := "e2b_" + strings.Repeat("0", 40)
	if err = c.Keys.Seed(c.ctx, key); err == nil {
		c.admin, err = c.Keys.Authenticate(c.ctx, key)
	}
	var model store.Sandbox
	for len(c.served) < served && err == nil {
		model, err = c.Sandboxes.Create(c.ctx, c.admin, lifecycle.Request{})
		c.served = append(c.served, model.ID())
	}
	for len(c.workers)+served < size && err == nil {
		err = c.Intake.Store.Write(c.ctx, func(tx store.Tx) (err error) {
			for range min(atOnce, size-served-len(c.workers)) {
				err = cmp.Or(err, c.addCopy(tx, model))
			}
			return err
		})
	}
	return err
}

// addCopy stores a running sandbox with a run, a pod, a snapshot and an open step of its own.
func (c *crowd) addCopy(tx store.Tx, sandbox store.Sandbox) error {
	run, runErr := tx.Run(c.ctx, sandbox.Run)
	terms, termsErr := tx.RunTerms(c.ctx, sandbox.Run)
	worker, workerErr := tx.Worker(c.ctx, sandbox.Route.Worker)
	run.ID, worker.Name, worker.Pod, worker.Renewal = ids.New("run"), ids.New("writ-"), ids.New("uid"), 0
	worker.PublicKey, terms.RunID = fmt.Append(nil, "the key of ", worker.Name), run.ID
	sandbox.Run, sandbox.Snapshot = run.ID, ids.New("snp")
	sandbox.Route.Sandbox, sandbox.Route.Worker, sandbox.Route.Pod = ids.New("sbx"), worker.Name, worker.Pod
	c.workers = append(c.workers, podstest.Standin(c.cluster.Intake, worker.Name, worker.PublicKey))
	return cmp.Or(
		runErr, termsErr, workerErr, tx.AddRun(c.ctx, run, terms), tx.AddSandbox(c.ctx, sandbox), tx.PutWorker(c.ctx, worker),
		tx.PutPod(c.ctx, store.Pod{Name: worker.Name, UID: worker.Pod, State: store.PodUsed, Sandbox: sandbox.ID(), Run: run.ID}),
		tx.PutSnapshot(c.ctx, store.Snapshot{ID: sandbox.Snapshot, Run: run.ID, Sandbox: sandbox.ID()}),
		tx.PutStep(c.ctx, store.Step{ID: ids.New("stp"), Sandbox: sandbox.ID(), Run: run.ID, State: store.StepOpen, ExpiresAt: sandbox.ExpiresAt}),
	)
}

func (c *crowd) close() error { return errors.Join(c.cluster.Close(), c.Close()) }
