//go:build linux

// Package host is the process around one execution: it boots the guest, and then
// is its bridge and its gateway. It is PID 1 of its own namespace, so its end is the sandbox's.
package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/bridge"
	"github.com/writ-sandbox/writ/internal/host/driver"
	"github.com/writ-sandbox/writ/internal/host/gateway"
	"github.com/writ-sandbox/writ/internal/host/jail"
	"github.com/writ-sandbox/writ/internal/host/journal"
	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/host/template"
	"github.com/writ-sandbox/writ/internal/wire/bootlink"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/lease"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// Run serves one execution, and returns why it ended.
func Run(substrates map[string]substrate.Substrate, drivers map[capability.Type]driver.New) error {
	link, err := bootlink.Adopt(bootlink.LinkFD)
	if err != nil || os.Getpid() != 1 {
		return errors.New("this program is started by a worker; use writ serve or writ run")
	}
	unix.CloseOnExec(bootlink.JournalFD)
	unix.Umask(0o022)
	workersLease, err := lease.Adopt(bootlink.LeaseFD)
	if err != nil {
		return err
	}
	var boot pb.Boot
	if _, err := link.Receive(&boot); err != nil {
		return err
	}
	ended := make(chan error, 1)
	end := func(reason string) {
		select {
		case ended <- errors.New(reason):
		default:
		}
	}
	go func() {
		if !link.AwaitRelease() {
			end("its worker went away")
		}
	}()
	go func() {
		if err := serve(link, &boot, substrates[boot.GetSubstrate()], drivers, workersLease, end); err != nil {
			// Let what runsc said about it reach the log first.
			time.Sleep(20 * time.Millisecond)
			end(err.Error())
		}
	}()
	return <-ended
}

func serve(link bootlink.Link, boot *pb.Boot, kind substrate.Substrate, drivers map[capability.Type]driver.New, workersLease lease.Lease, end func(string)) error {
	if kind == nil {
		return fmt.Errorf("there is no substrate %q", boot.GetSubstrate())
	}
	settings := guestSettings(boot)
	spec, err := furnish(boot, settings)
	if err != nil {
		return err
	}
	heritage, heritageErr := readHeritage(boot, &spec)
	saveDir, saveErr := os.OpenRoot(path.Join(jail.ExecutionDir, layout.SaveDir))
	if err := errors.Join(heritageErr, saveErr); err != nil {
		return err
	}
	machine, annexes, err := bootAll(kind, spec, boot.GetDrivers(), drivers)
	if err != nil {
		return err
	}
	defer machine.Link.Close()
	for _, a := range annexes {
		defer a.machine.Link.Close()
	}
	go awaitKernel(machine.KernelPID, end)
	listener, err := net.Listen("unix", path.Join(jail.ExecutionDir, bootlink.BridgeSocket))
	if err != nil {
		return err
	}
	if err := link.Send(&pb.Booted{BridgeSocket: machine.BridgeSocket, KernelSocket: machine.KernelSocket}, machine.KernelPID); err != nil {
		return err
	}
	// No byte of the guest's is read before this.
	if err := jail.Lock(); err != nil {
		return err
	}
	guest, guestErr := connectGuest(machine, heritage.GetMarker())
	if guestErr != nil {
		return guestErr
	}
	connected, err := connectAnnexes(annexes)
	if err != nil {
		return err
	}
	server := http.Server{ErrorLog: relay.Quiet, ReadHeaderTimeout: time.Minute, Handler: bridge.New(bridge.Config{
		Guest: guest, LinkFD: int(machine.Link.Fd()), Journal: journal.New(os.NewFile(bootlink.JournalFD, "journal")), End: end,
		Settings: settings, AwaitLease: workersLease.Await, Freezer: machine, SaveDir: saveDir, Heritage: heritage,
		Annexes: connected, RootCertificate: boot.GetRootCertificate(), PromptAcks: machine.PromptAcks,
	})}
	return server.Serve(listener)
}

// furnish builds the jail around what the guest will see, and enters it.
func furnish(boot *pb.Boot, settings *pb.ConfigureRequest) (substrate.Spec, error) {
	spec := substrate.Spec{
		Root: jail.SandboxDir + "/root", StateDir: jail.ExecutionDir, Limits: boot.GetLimits(), Tools: jail.SandboxDir + "/tools",
		Network: substrate.Network{
			Guest: gateway.GuestAddress, Gateway: gateway.GatewayAddress, GuestMAC: gateway.GuestMAC, GatewayMAC: gateway.GatewayMAC, MTU: gateway.MTU,
		},
	}
	j, err := jail.New(boot.GetDirectory())
	if err != nil {
		return spec, err
	}
	err = errors.Join(
		template.Base(j, spec.Root, boot.GetRootCertificate(), gateway.GatewayAddress),
		j.Bind(boot.GetGuestBinary(), spec.Root+layout.GuestBinary, false),
	)
	for _, name := range []string{"sudo", "writ", layout.LayerTool, screen.Tool, layout.PipeTool} {
		err = errors.Join(err, os.Symlink(layout.GuestBinary, j.Path(spec.Root+layout.BinDir+"/"+name)))
	}
	if boot.GetImage() != "" && err == nil {
		spec.Image = jail.SandboxDir + "/image"
		settings.Additions, err = template.Additions(j.Path(spec.Root), settings.GetEnv())
		err = errors.Join(err, j.Bind(boot.GetImage(), spec.Image, false))
	}
	for name, source := range boot.GetTools() {
		err = errors.Join(err, j.Bind(source, path.Join(spec.Tools, name), false))
	}
	for i, mount := range boot.GetMounts() {
		if spec.Image == "" {
			err = errors.Join(err, template.CheckMountPoint(mount.GetDestination()))
		}
		source := jail.SandboxDir + "/mounts/" + strconv.Itoa(i)
		err = errors.Join(err, j.BindWithout(mount.GetSource(), source, mount.GetWritable(), boot.GetHidden()))
		spec.Mounts = append(spec.Mounts, &pb.Mount{Source: source, Destination: mount.GetDestination(), Writable: mount.GetWritable()})
	}
	if err != nil {
		return spec, err
	}
	return spec, j.Enter()
}

func guestSettings(boot *pb.Boot) *pb.ConfigureRequest {
	defaults := boot.GetDefaults()
	settings := &pb.ConfigureRequest{MaxProcesses: boot.GetLimits().GetProcesses(), Env: template.Env(), User: defaults.GetUser(), Workdir: defaults.GetWorkdir()}
	maps.Copy(settings.Env, defaults.GetEnv())
	if own, isSet := defaults.GetEnv()["PATH"]; isSet {
		settings.Env["PATH"] = layout.BinDir + ":" + own
	}
	for _, mount := range boot.GetMounts() {
		settings.Mounts = append(settings.Mounts, &pb.Mount{Destination: mount.GetDestination(), Writable: mount.GetWritable(), Tool: mount.GetTool()})
		if dir := mount.GetDestination(); mount.GetTool() {
			settings.Env["PATH"] = dir + "/bin:" + dir + ":" + settings.Env["PATH"]
		}
	}
	return settings
}

// awaitKernel collects the substrate's processes, which are this one's children.
func awaitKernel(kernel int, end func(string)) {
	for {
		if pid, err := unix.Wait4(-1, nil, 0, nil); pid == kernel || errors.Is(err, unix.ECHILD) {
			end("its kernel stopped")
			return
		}
	}
}

// connectGuest speaks HTTP/2 over the control channel. Nothing dials it again.
func connectGuest(machine *substrate.Machine, marker []byte) (*http.ClientConn, error) {
	if machine.Connect != nil {
		if err := machine.Connect(); err != nil {
			return nil, err
		}
	}
	control := machine.Control
	if err := greet(control, marker); err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true, MaxResponseHeaderBytes: 16 << 10,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return control, nil },
		HTTP2:       &http.HTTP2Config{MaxReceiveBufferPerStream: layout.StreamWindow, MaxReadFrameSize: 64 << 10},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return transport.NewClientConn(context.Background(), "http", "guest:80")
}
