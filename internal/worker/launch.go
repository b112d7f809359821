//go:build linux

package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/bootlink"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
	"github.com/writ-sandbox/writ/internal/worker/shelf"
)

const (
	bootTimeout    = time.Minute
	restoreTimeout = 30 * time.Minute
	lastWordsGrace = 200 * time.Millisecond
)

// run launches a new execution, and then tends it.
func (w *Worker) run(e *execution, request *pb.StartRequest) {
	timeout := bootTimeout
	if request.GetSnapshot() != nil || request.GetImage() != nil {
		timeout = restoreTimeout
	}
	ctx, cancel := context.WithTimeout(e.wanted, timeout)
	defer cancel()
	if e.launchErr = w.launch(ctx, e, request); e.launchErr != nil {
		// A host that is failing gets a moment to say why.
		select {
		case <-e.process.exited:
		case <-time.After(lastWordsGrace):
		}
		e.process.kill()
		<-e.process.exited
		if _, damaged := errors.AsType[*shelf.Damage](e.launchErr); !damaged {
			e.launchErr = errors.New(strings.TrimSpace(e.launchErr.Error() + "\n" + lastWords(e.dir, 6)))
		}
	}
	e.activity.touch()
	if close(e.started); e.stopReason.Load() != nil {
		e.process.kill()
	}
	_ = os.RemoveAll(filepath.Join(e.dir, hostDir, layout.RestoreDir)) // otherwise it goes with the execution
	w.tend(w.life, e)
}

func (e *execution) awaitLaunch(ctx context.Context) error {
	switch err := await(ctx, e.started); {
	case err != nil:
		return err
	case e.launchErr != nil:
		return connect.NewError(connect.CodeUnavailable, e.launchErr)
	case !e.serving():
		return errEnded
	}
	return nil
}

// launch boots a host and activates it. Until it is released the host dies with this worker, so a crash leaves nothing unrecorded.
func (w *Worker) launch(ctx context.Context, e *execution, request *pb.StartRequest) (err error) {
	e.record.Asks = request.GetAsks()
	if pooled := w.takePooled(request); pooled != nil {
		err = e.inherit(pooled)
	} else {
		// Two workers may share a machine, and one of them an execution that it has yet to stop.
		err = w.build(ctx, e, fmt.Sprint("writ-", e.record.Route.Sandbox, "-", e.record.Route.Generation), request)
	}
	if err != nil {
		return err
	}
	e.record.Activated = true
	if err := e.record.write(e.dir); err != nil {
		e.record.Activated = false
		return err
	}
	if err := e.activate(ctx, w.keys.Load().set, request.GetActivation()); err != nil || w.config.Tethered {
		return err
	}
	return e.link.Release()
}

// build makes an execution's directory, and boots a host in it that has no identity.
func (w *Worker) build(ctx context.Context, e *execution, group string, request *pb.StartRequest) error {
	e.record.Cgroups = w.cgroups.Paths(group)
	save := filepath.Join(e.dir, hostDir, layout.SaveDir)
	if err := errors.Join(os.MkdirAll(save, 0o700), os.Chmod(save, 0o711), e.record.write(e.dir), e.journal.open(e.dir)); err != nil {
		return err
	}
	verified, err := w.furnish(ctx, e, request)
	if err == nil {
		err = w.boot(ctx, e, group, request)
	}
	return cmp.Or(verified(), err)
}

func (w *Worker) boot(ctx context.Context, e *execution, group string, request *pb.StartRequest) error {
	executable, err := evidence.FileAt(w.config.HostBinary)
	if err != nil {
		return err
	}
	mounts := slices.Clone(w.config.Mounts)
	for _, volume := range request.GetVolumes() {
		if w.config.Volumes == "" || !sandboxID.MatchString(volume.GetSource()) {
			return errors.New("this worker has no such volume")
		}
		mounts = append(mounts, &pb.Mount{Source: filepath.Join(w.config.Volumes, volume.GetSource()), Destination: volume.GetDestination(), Writable: true})
	}
	image := ""
	if request.GetImage() != nil {
		image = filepath.Join(e.dir, imageFile)
		if err := w.images.Link(ctx, w.life, request.GetImage(), image); err != nil {
			return err
		}
		// Root's Firecracker opens it as nobody. Its directories keep everyone else out.
		if err := os.Chmod(image, 0o444); err != nil {
			return err
		}
	}
	pid, err := w.spawn(e)
	if err != nil {
		return fmt.Errorf("start writ-host: %w (writ doctor says what this machine lacks)", err)
	}
	defer context.AfterFunc(ctx, func() { _ = e.link.SetDeadline(time.Now()) })()
	if err := w.cgroups.Confine(group, pid, w.substrate.groupLimits(request)); err != nil {
		return fmt.Errorf("set the limits: %w", err)
	}
	err = e.link.Send(&pb.Boot{
		Substrate: w.config.Substrate, Drivers: request.GetDrivers(), Directory: filepath.Join(e.dir, hostDir), GuestBinary: filepath.Join(e.dir, agentFile),
		RootCertificate: request.GetRootCertificate(), Limits: request.GetLimits(), Mounts: mounts, Hidden: w.config.Hidden,
		Origin: request.GetOrigin(), KeptSteps: slices.Collect(maps.Keys(request.GetActivation().GetSteps())),
		Image: image, Defaults: request.GetDefaults(), Tools: w.substrate.tools,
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
	kernel, kernelErr := w.substrate.observe(kernelPID, executable, booted.GetKernelSocket())
	if err := errors.Join(bridgeErr, kernelErr); err != nil {
		return fmt.Errorf("verify the sandbox's processes: %w", err)
	}
	e.connect(evidence.Sandbox{Bridge: bridge, Kernel: kernel})
	return nil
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
	started, err := os.StartProcess(w.config.HostBinary, []string{"writ-host", cmp.Or(e.record.Route.Sandbox, "pooled")}, &os.ProcAttr{
		Dir: "/", Env: env, Sys: HostNamespaces(),
		Files: []*os.File{log, log, log, bootlink.LinkFD: hostEnd, bootlink.JournalFD: e.journal.file, bootlink.LeaseFD: w.hostsLease},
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

func (e *execution) activate(ctx context.Context, keys *pb.KeySet, activation *pb.Activation) error {
	e.keysMu.Lock()
	defer e.keysMu.Unlock()
	activated, err := e.host.Activate(ctx, &pb.ActivateRequest{Keys: keys, Activation: activation})
	if err != nil {
		return fmt.Errorf("activate the host: %w", err)
	}
	e.keysVersion = keys.GetVersion()
	if !isClosed(e.started) && activated.GetGuestIdentity() != e.route().String() {
		return errors.New("the guest has another identity than the one granted")
	}
	return nil
}

// lastWords returns the last lines of a host's log.
func lastWords(dir string, count int) string {
	const maxLength = 2000
	log, _ := os.ReadFile(filepath.Join(dir, logFile)) // then it said nothing
	lines := slices.Collect(strings.Lines(strings.TrimSpace(string(log))))
	words := strings.Join(lines[max(len(lines)-count, 0):], "")
	return strings.ToValidUTF8(words[max(len(words)-maxLength, 0):], "")
}
