//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/bootlink"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
)

// launch boots a host and activates it. Until it is released the host dies with this worker, so a crash leaves nothing unrecorded.
func (w *Worker) launch(ctx context.Context, e *execution, request *pb.StartRequest) error {
	group := "writ-" + e.record.Route.Sandbox
	e.record.Cgroups, e.record.Asks = w.cgroups.Paths(group), request.GetAsks()
	if err := errors.Join(os.MkdirAll(filepath.Join(e.dir, hostDir), 0o700), e.record.write(e.dir), e.journal.open(e.dir)); err != nil {
		return err
	}
	executable, err := evidence.FileAt(w.config.HostBinary)
	if err != nil {
		return err
	}
	pid, err := w.spawn(e)
	if err != nil {
		return fmt.Errorf("start writ-host: %w (writ doctor says what this machine lacks)", err)
	}
	defer context.AfterFunc(ctx, func() { _ = e.link.SetDeadline(time.Now()) })()
	if err := w.cgroups.Confine(group, pid, request.GetLimits()); err != nil {
		return fmt.Errorf("set the limits: %w", err)
	}
	err = e.link.Send(&pb.Boot{
		Substrate: Substrate, Directory: filepath.Join(e.dir, hostDir), GuestBinary: w.config.GuestBinary,
		RootCertificate: request.GetRootCertificate(), Limits: request.GetLimits(), Mounts: w.config.Mounts, Hidden: w.config.Hidden,
	}, 0)
	if err != nil {
		return err
	}
	var booted pb.Booted
	kernelPID, err := e.link.Receive(&booted)
	if err != nil {
		return errors.New("the sandbox did not boot")
	}
	bridge, bridgeErr := evidence.Observe(pid, executable, booted.GetBridgeSocket())
	kernel, kernelErr := evidence.Observe(kernelPID, executable, booted.GetKernelSocket())
	if err := errors.Join(bridgeErr, kernelErr); err != nil {
		return fmt.Errorf("verify the sandbox's processes: %w", err)
	}
	e.connect(evidence.Sandbox{Bridge: bridge, Kernel: kernel})
	return w.activate(ctx, e, request.GetActivation())
}

func (w *Worker) spawn(e *execution) (int, error) {
	log, err := os.OpenFile(filepath.Join(e.dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	link, hostEnd, err := bootlink.New()
	if err != nil {
		return 0, err
	}
	defer hostEnd.Close()
	e.link = link
	// The host gets none of this process's environment, which may hold secrets.
	env := []string{"GOMAXPROCS=" + fmt.Sprint(min(runtime.NumCPU(), 4)), "SSL_CERT_FILE=" + os.Getenv("SSL_CERT_FILE")}
	started, err := os.StartProcess(w.config.HostBinary, []string{"writ-host", e.record.Route.Sandbox}, &os.ProcAttr{
		Dir: "/", Env: env, Sys: HostNamespaces(),
		Files: []*os.File{log, log, log, bootlink.LinkFD: hostEnd, bootlink.JournalFD: e.journal.file},
	})
	if err != nil {
		return 0, err
	}
	pid := started.Pid
	watched, err := watchProcess(pid)
	if err != nil {
		_ = started.Kill()
		_, _ = started.Wait()
		return 0, err
	}
	e.process = watched
	return pid, started.Release()
}

func (w *Worker) activate(ctx context.Context, e *execution, activation *pb.Activation) error {
	keys := w.keys.Load().set
	activated, err := e.host.Activate(ctx, &pb.ActivateRequest{Keys: keys, Activation: activation})
	if err != nil {
		return fmt.Errorf("activate the host: %w", err)
	}
	if activated.GetGuestIdentity() != e.record.Route.String() {
		return errors.New("the guest has another identity than the one granted")
	}
	e.keysVersion = keys.GetVersion()
	if err := e.record.write(e.dir); err != nil || w.config.Tethered {
		return err
	}
	return e.link.Release()
}

// lastWords returns the last lines of a host's log.
func lastWords(dir string, count int) string {
	const maxLength = 2000
	log, _ := os.ReadFile(filepath.Join(dir, logFile)) // then it said nothing
	lines := slices.Collect(strings.Lines(strings.TrimSpace(string(log))))
	words := strings.Join(lines[max(len(lines)-count, 0):], "")
	return strings.ToValidUTF8(words[max(len(words)-maxLength, 0):], "")
}
