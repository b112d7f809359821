//go:build linux

package e2e_test

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// whileMoving repeats work until the sandbox has moved a few times.
func (b *box) whileMoving(work func()) {
	b.t.Helper()
	moved := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 4 && err == nil; i++ {
			_, err = b.Move(ctx, b.ID, client.Placement{})
		}
		moved <- err
	}()
	for len(moved) == 0 {
		work()
	}
	ok(b.t, <-moved)
}

func TestW6CallsThatArriveDuringAMoveWaitForItAndRunOnce(t *testing.T) {
	b := defaultBox(t)
	files, count := b.Files(b.ID, ""), 0
	b.whileMoving(func() {
		count++
		step := b.open(client.Write("/work"))
		b.run(step, "echo >>/work/count")
		b.close(step)
		content := strings.Repeat(fmt.Sprint(count, " "), 200_000)
		must(files.Write(ctx, "/work/new", strings.NewReader(content), 0))(t)
		must(files.Move(ctx, "/work/new", "/work/file"))(t)
		equal(t, string(must(io.ReadAll(must(files.Read(ctx, "/work/file"))(t)))(t)) == content, true)
	})
	equal(t, b.run("", "wc -l </work/count"), fmt.Sprint(count))
}

func TestW8AMoveLosesAndRepeatsNoByteOfAProcess(t *testing.T) {
	b := defaultBox(t)
	talk := b.talk("", "cat")
	sent, received := sha256.New(), make(chan []byte)
	go func() {
		hash := sha256.New()
		_, _ = io.Copy(hash, talk.output)
		received <- hash.Sum(nil)
	}()
	b.whileMoving(func() {
		piece := strings.Repeat(uniqueName(), 10_000)
		sent.Write([]byte(piece))
		talk.send(piece)
	})
	ok(t, b.SendInput(ctx, b.ID, talk.ID, nil, true))
	equal(t, string(<-received), string(sent.Sum(nil)))
	equal(t, (<-talk.exit).ExitCode, 0)
}

func TestW8ASlowDownloadGoesOnAtTheNextExecution(t *testing.T) {
	b := defaultBox(t)
	sum := b.run("", "head -c 40000000 /dev/urandom | tee /work/file | sha256sum | cut -c-64")
	download, hash := must(b.Files(b.ID, "").Read(ctx, "/work/file"))(t), sha256.New()
	defer download.Close()
	must(io.CopyN(hash, download, 1000))(t)
	b.move("")
	must(io.Copy(hash, download))(t)
	equal(t, hex.EncodeToString(hash.Sum(nil)), sum)
}

// The host's name is another at each execution, so a read of it cannot be taken up again.
func TestW8AReadThatHasAllItsBytesOutlivesItsExecution(t *testing.T) {
	b := defaultBox(t)
	b.whileMoving(func() {
		var readers errgroup.Group
		readers.SetLimit(32)
		for range 200 {
			readers.Go(func() error {
				file, err := b.Files(b.ID, "").Read(ctx, "/etc/hostname")
				if err == nil {
					defer file.Close()
					_, err = io.ReadAll(file)
				}
				return err
			})
		}
		ok(t, readers.Wait())
	})
}

func TestW8AWatcherSaysThatItMayHaveMissedEvents(t *testing.T) {
	b := defaultBox(t)
	watch := must(b.Files(b.ID, "").Watch(ctx, "/work", false))(t)
	defer watch.Close()
	equal(t, must(watch.Next())(t).Type, "ready")
	b.move("")
	equal(t, must(watch.Next())(t).Type, "missed")
	b.run("", "mkdir /work/made")
	equal(t, must(watch.Next())(t), client.FileEvent{Type: "create", Path: "/work/made"})
}

func TestW8AfterACrashAStreamSaysThatTheSandboxWentBack(t *testing.T) {
	b := defaultBox(t)
	step := b.open()
	talk := b.talk("", "cat")
	b.run("", "echo before >/work/file")
	snapshot := must(b.CreateSnapshot(ctx, b.ID))(t)
	b.run("", "echo after >/work/file")
	ok(t, syscall.Kill(must(b.server.Processes(b.ID))(t).Bridge.PID, syscall.SIGKILL))

	<-talk.exit
	refused(t, talk.failure, "sandbox_restored")
	contains(t, talk.failure.Error(), snapshot.ID)
	equal(t, b.run("", "cat /work/file"), "before")
	refused(t, errorOf(b.Exec(ctx, b.ID, shell(step, "true"))), "step_ended")
	equal(t, b.entries(ledger.ExecutionStarted)[1].Reason, ledger.Restored)
}

func TestASandboxThatKeepsCrashingIsLost(t *testing.T) {
	slow(t)
	b := defaultBox(t)
	must(b.CreateSnapshot(ctx, b.ID))(t)
	for generation := range int64(4) {
		b.awaitState("running", generation+1)
		ok(t, syscall.Kill(must(b.server.Processes(b.ID))(t).Kernel.PID, syscall.SIGKILL))
	}
	b.awaitState("lost", 4)
}

func TestInputAtAnOffsetCanBeRepeated(t *testing.T) {
	b := defaultBox(t)
	talk := b.talk("", "cat")
	for _, piece := range []struct {
		offset int64
		text   string
	}{{0, "ab"}, {0, "ab"}, {1, "bcd"}, {4, "\n"}} {
		ok(t, b.SendInputAt(ctx, b.ID, talk.ID, client.InputPosition{Writer: "w", Offset: piece.offset}, []byte(piece.text), false))
	}
	equal(t, talk.line(), "abcd")
	refused(t, b.SendInputAt(ctx, b.ID, talk.ID, client.InputPosition{Writer: "w", Offset: 9}, []byte("x"), false), "conflict")
}
