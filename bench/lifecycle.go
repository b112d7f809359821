//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
)

// occupy fills so many MiB with random bytes, says so in a file, and sleeps.
func occupy(mebibytes int) []string {
	return []string{"perl", "-e", fmt.Sprintf(`open R, "/dev/urandom"; my @kept = map { sysread R, my $mib, 1 << 20; \$mib } 1..%d; open F, ">/tmp/ready"; close F; sleep 3600`, mebibytes)}
}

var awaitOccupied = []string{"sh", "-c", "until [ -e /tmp/ready ]; do sleep 0.1; done"}

func (b *bench) occupied(mebibytes int) (string, error) {
	sandbox, err := b.create("default")
	for _, request := range []client.ExecRequest{{Argv: occupy(mebibytes), Background: true}, {Argv: awaitOccupied}} {
		if err == nil {
			_, err = b.server.Admin.Exec(b.ctx, sandbox, request)
		}
	}
	return sandbox, err
}

func (b *bench) pause(runsc peer, mebibytes int) (err error) {
	container, image := "writ-bench-pause", filepath.Join(b.dir, "image")
	sandbox, createErr := b.occupied(mebibytes)
	bundle, bundleErr := runsc.bundle(occupy(mebibytes)...)
	if err := errors.Join(createErr, bundleErr, b.awaitPool(), runsc.command("run", "--detach", "--bundle", bundle, container).Run()); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, runsc.call("delete", "--force", container), b.server.Admin.DeleteSandbox(b.ctx, sandbox), os.RemoveAll(image))
	}()
	if err := runsc.call(append([]string{"exec", container}, awaitOccupied...)...); err != nil {
		return err
	}
	times, err := takeTurns(b.rounds/3,
		timed(func() error { _, err := b.server.Admin.Pause(b.ctx, sandbox); return err }),
		timed(func() error { _, err := b.server.Admin.Resume(b.ctx, sandbox, client.Resumption{}); return err }),
		timed(func() error { time.Sleep(time.Second); return os.RemoveAll(image) }), // the old snapshot is collected meanwhile
		timed(func() error { return runsc.call("checkpoint", "--compression=none", "--image-path", image, container) }),

		timed(func() error { return syncFiles(image) }),
		timed(func() error { return runsc.call("delete", "--force", container) }),
		timed(func() error {
			return runsc.command("restore", "--detach", "--image-path", image, "--bundle", bundle, container).Run()
		}),
	)
	if err != nil {
		return err
	}
	pause, resume, checkpoint, synced, restore := times[0], times[1], times[3], times[4], times[6]
	for i := range synced {
		synced[i] += checkpoint[i]
	}
	guest := fmt.Sprintf(", %d MiB in use", mebibytes)
	if mebibytes == 0 {
		guest = ", idle"
	}
	b.table.compare("Pause"+guest, pause, "`runsc checkpoint`", checkpoint, 1.2)

	b.table.compare("The same", pause, "that, until it is on the disk", synced, 0)
	b.table.compare("Resume"+guest, resume, "`runsc restore`", restore, 1.2)
	return nil
}

// fork is beside a checkpoint that leaves its container running, and a restore to another.
func (b *bench) fork(runsc peer) (err error) {
	source, copied, image := "writ-bench-source", "writ-bench-copy", filepath.Join(b.dir, "forked")
	sandbox, createErr := b.occupied(0)
	bundle, bundleErr := runsc.bundle(occupy(0)...)
	if err := errors.Join(createErr, bundleErr, b.awaitPool(), runsc.command("run", "--detach", "--bundle", bundle, source).Run()); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, runsc.call("delete", "--force", source), b.server.Admin.DeleteSandbox(b.ctx, sandbox))
	}()
	var fork client.Sandbox
	times, err := takeTurns(b.rounds/2,
		timed(func() (err error) { fork, err = b.server.Admin.Fork(b.ctx, sandbox, client.Placement{}); return err }),
		timed(func() error { return b.server.Admin.DeleteSandbox(b.ctx, fork.ID) }),
		timed(func() error {
			return cmp.Or(runsc.call("checkpoint", "--leave-running", "--compression=none", "--image-path", image, source),
				runsc.command("restore", "--detach", "--image-path", image, "--bundle", bundle, copied).Run())
		}),
		timed(func() error { return errors.Join(runsc.call("delete", "--force", copied), os.RemoveAll(image)) }),
	)
	if err == nil {
		b.table.compare("Fork, idle", times[0], "`runsc checkpoint` and `restore`", times[2], 1.2)
	}
	return err
}

func syncFiles(dir string) error {
	names, err := filepath.Glob(filepath.Join(dir, "*"))
	for _, name := range names {
		file, openErr := os.Open(name)
		err = errors.Join(err, openErr, file.Sync(), file.Close())
	}
	return err
}

// move takes a second worker, whose snapshots travel through the server.
func (b *bench) move() error {
	worker, err := b.server.NewWorker("second", filepath.Join(b.dir, "second"))
	if err = cmp.Or(err, worker.Start()); err != nil {
		return err
	}
	var peaks []float64
	for _, mebibytes := range []int{0, 512} {
		sandbox, err := b.occupied(mebibytes)
		if err != nil {
			return err
		}
		stalls, err := takeTurns(b.rounds/6, func() (time.Duration, error) { return b.stallOfMove(sandbox) })
		if err = errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox)); err != nil {
			return err
		}
		b.table = append(b.table, [6]string{fmt.Sprintf("A client's stall in a move, %d MiB in use", mebibytes), stalls[0].String()})
		peaks = append(peaks, numberAfter(fmt.Sprintf("/proc/%d/status", worker.PID()), "VmHWM:")/1024)
	}
	b.table.ratio("The worker's peak memory after those of 512 MiB", fmt.Sprintf("%.0f MiB", peaks[1]), "after those of none", fmt.Sprintf("%.0f MiB", peaks[0]), peaks[1]/peaks[0], 1.2)
	worker.Stop()
	return b.server.Admin.RemoveWorker(b.ctx, worker.Name)
}

// stallOfMove is the slowest of the calls that a client makes, one after another, while a sandbox moves.
func (b *bench) stallOfMove(sandbox string) (longest time.Duration, err error) {
	moved := make(chan error, 1)
	go func() {
		_, err := b.server.Admin.Move(b.ctx, sandbox, client.Placement{})
		moved <- err
	}()
	for len(moved) == 0 && err == nil {
		began := time.Now()
		_, err = b.server.Admin.Files(sandbox, "").Stat(b.ctx, "/work")
		longest = max(longest, time.Since(began))
	}
	return longest, errors.Join(err, <-moved)
}

// grantChecks are the worker's and the host's, of a grant such as a file read carries.
func (b *bench) grantChecks() error {
	sandbox, err := b.create("default")
	files := b.server.Admin.Files(sandbox, "")
	if err == nil {
		_, err = files.Write(b.ctx, "/work/small", strings.NewReader("small"), 0)
	}
	key, route := signing.KeyFromSeed([32]byte{}), identity.Route{Sandbox: sandbox, Generation: 1, Worker: "local", Substrate: "gvisor", Attempt: 1}
	keys := signing.KeySet{key.ID: key.Public()}
	if err != nil {
		return err
	}
	var (
		signer    grant.Signer
		receivers [2]grant.Verifier
	)
	times, err := takeTurns(100*b.rounds, timed(func() error {
		token, err := signer.Sign(key, grant.Grant{Route: route, Purpose: grant.Files}, time.Now())
		for i := range receivers {
			granted, verifyErr := receivers[i].Verify(keys, token, grant.Files, time.Now())
			err = errors.Join(err, verifyErr, route.Admit(granted.Route))
		}
		return err
	}), timed(func() error {
		body, err := files.Read(b.ctx, "/work/small")
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, body)
		return errors.Join(err, body.Close())
	}))
	if err == nil {
		b.table.compare("Signing a call's grant and checking it twice", times[0], "a small file read", times[1], 0.05)
	}
	return errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox))
}
