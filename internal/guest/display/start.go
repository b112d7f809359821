//go:build linux

package display

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/composite"
	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/display/xfilter"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

var (
	//go:embed openbox.xml
	managerConfig []byte
	//go:embed fonts.conf
	fontConfig []byte
)

const (
	managerConfigFile = "/tmp/openbox.xml"
	// resources give xterm a font that can be read, and that has more than Latin-1.
	resources = "*VT100.faceName: monospace\n*VT100.faceSize: 10\n"
)

// display belongs to the goroutine that serves the host, but for what says otherwise.
type display struct {
	ended chan error

	x      *xgb.Conn
	root   xproto.Window
	atoms  map[string]xproto.Atom
	filter *xfilter.Filter
	// blank stands in for other apps' windows. own has the driver's side of the clipboard.
	blank, own xproto.Window

	isGrabbed bool
	aimed     aim
	// active is the app that was last given input in this step. It alone may hold a grab.
	active   string
	keyboard keyboard
	held     []input

	// asking is held through a question to the host.
	asking    sync.Mutex
	host      screen.Line
	clipboard clipboard
}

// tail keeps the end of what a program prints.
type tail struct{ last []byte }

func (t *tail) Write(data []byte) (int, error) {
	t.last = append(t.last, data...)
	t.last = t.last[max(len(t.last)-400, 0):]
	return len(data), nil
}

// spawn returns a program's end, which is the display's once that has started.
func spawn(command *exec.Cmd, ends chan<- error) error {
	var output tail
	command.Stderr = &output
	command.Env = append(os.Environ(), "DISPLAY=:0", "FONTCONFIG_FILE="+screen.FontConfig)
	if err := command.Start(); errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("the template has no %s: install xvfb, openbox and a font there, or on the worker's machine for base", command.Args[0])
	} else if err != nil {
		return err
	}
	go func() {
		_ = command.Wait() // its state says it all
		ends <- fmt.Errorf("%s ended (%s): %s", command.Args[0], command.ProcessState, bytes.TrimSpace(output.last))
	}()
	return nil
}

// await polls until something holds, or a program has ended. The host bounds the time.
func await(ends <-chan error, holds func() bool) error {
	for !holds() {
		select {
		case err := <-ends:
			return err
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func dialServer() (net.Conn, error) { return net.Dial("unix", screen.Socket(0)) }

func (d *display) start() error {
	ends := make(chan error, 2)
	_ = os.Remove(screen.Socket(0)) // an earlier display may have left it
	// With no abstract socket, only this scope's files lead to the server. Keys do not repeat, or they would follow the focus.
	server := exec.Command("Xvfb", ":0", "-screen", "0", fmt.Sprintf("%dx%dx24", screen.Width, screen.Height), "-dpi", "96",
		"-nolisten", "tcp", "-nolisten", "local", "-noreset", "-accessx", "-s", "0", "-extension", "GLX", "-extension", "MIT-SHM")
	err := errors.Join(os.WriteFile(managerConfigFile, managerConfig, 0o600), os.WriteFile(screen.FontConfig, fontConfig, 0o644), spawn(server, ends))
	var conn net.Conn
	if err == nil {
		err = await(ends, func() bool { conn, err = dialServer(); return err == nil })
	}
	if err == nil {
		err = d.connect(conn)
	}
	if err == nil {
		err = spawn(exec.Command("openbox", "--sm-disable", "--config-file", managerConfigFile), ends)
	}
	if err == nil {
		// It makes its list of clients last of all.
		err = await(ends, func() bool { return d.property(d.root, "_NET_CLIENT_LIST").Type != xproto.AtomNone })
	}
	if err != nil {
		return err
	}
	go func() { d.ended <- <-ends }()
	go d.readEvents()
	return d.makeFilter()
}

func (d *display) connect(conn net.Conn) (err error) {
	xgb.Logger.SetOutput(io.Discard)
	if d.x, err = xgb.NewConnNet(conn); err != nil {
		return err
	}
	if err := errors.Join(xtest.Init(d.x), composite.Init(d.x)); err != nil {
		return err
	}
	d.root, d.atoms = xproto.Setup(d.x).DefaultScreen(d.x).Root, map[string]xproto.Atom{}
	for _, name := range []string{
		"CLIPBOARD", "TARGETS", "UTF8_STRING", "WM_S0", "WM_PROTOCOLS", "WM_CHANGE_STATE", "WM_NAME", "_NET_WM_NAME", "_NET_WM_STATE",
		"_NET_ACTIVE_WINDOW", "_NET_REQUEST_FRAME_EXTENTS", "_NET_CLIENT_LIST", "_NET_SUPPORTING_WM_CHECK",
	} {
		reply, err := xproto.InternAtom(d.x, false, uint16(len(name)), name).Reply()
		if err != nil {
			return err
		}
		d.atoms[name] = reply.Atom
	}
	for _, window := range []*xproto.Window{&d.blank, &d.own} {
		if *window, err = xproto.NewWindowId(d.x); err != nil {
			return err
		}
		xproto.CreateWindow(d.x, 0, *window, d.root, 0, 0, 1, 1, 0, xproto.WindowClassInputOnly, 0, 0, nil)
	}
	xproto.ChangeProperty(d.x, xproto.PropModeReplace, d.root, xproto.AtomResourceManager, xproto.AtomString, 8, uint32(len(resources)), []byte(resources))
	xproto.ChangeKeyboardControl(d.x, xproto.KbAutoRepeatMode, []uint32{xproto.AutoRepeatModeOff})
	composite.QueryVersion(d.x, 0, 4)
	// Each window draws on a pixmap of its own, and nothing puts them together: so no window can show, or be read for, another's pixels.
	redirected := composite.RedirectSubwindowsChecked(d.x, d.root, composite.RedirectManual)
	d.clipboard.answers = make(chan xproto.Atom, 1)
	return errors.Join(redirected.Check(), d.keyboard.load(d.x))
}

func (d *display) makeFilter() error {
	numbers := func(atoms ...xproto.Atom) (all []uint32) {
		for _, atom := range atoms {
			all = append(all, uint32(atom))
		}
		return all
	}
	described := xfilter.Display{
		Dial: dialServer, IDMask: xproto.Setup(d.x).ResourceIdMask, Root: uint32(d.root), Blank: uint32(d.blank), Extensions: map[byte]string{},
		ManagerSelection: uint32(d.atoms["WM_S0"]), Clipboards: numbers(d.selections()...), Ping: uint32(d.atoms["WM_PROTOCOLS"]),
		Messages: numbers(d.atoms["WM_CHANGE_STATE"], d.atoms["_NET_WM_STATE"], d.atoms["_NET_ACTIVE_WINDOW"], d.atoms["_NET_REQUEST_FRAME_EXTENTS"]),
		MayPaste: d.mayPaste,
		Decline: func(event []byte) {
			d.notify(xproto.SelectionRequestEventNew(event).(xproto.SelectionRequestEvent), xproto.AtomNone)
		},
	}
	if manager := d.property(d.root, "_NET_SUPPORTING_WM_CHECK").Value; len(manager) == 4 {
		described.Manager = xgb.Get32(manager)
	}
	for name := range xfilter.Extensions {
		reply, err := xproto.QueryExtension(d.x, uint16(len(name)), name).Reply()
		if err != nil {
			return err
		}
		if reply.Present {
			described.Extensions[reply.MajorOpcode] = name
		}
	}
	d.filter = xfilter.New(described)
	return nil
}

// admit makes a socket that only the app's scope will see.
func (d *display) admit(app string, number int) error {
	path := screen.Socket(number)
	// Clients try the abstract socket of that name first. Held but not listening, it is no other app's to answer on.
	taken, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.Bind(taken, &unix.SockaddrUnix{Name: "@" + path}); err != nil {
		return errors.Join(err, unix.Close(taken))
	}
	_ = os.Remove(path) // an earlier display may have left it
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go d.filter.Serve(app, conn)
		}
	}()
	return nil
}
