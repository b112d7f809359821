//go:build linux

// Package display keeps a desktop's X server and window manager in the annex, and is their only unfiltered client.
// It decides nothing: it says who would get an action, and does what the host then asks.
package display

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// lastWordsPatience lets the end of a server that has hung up be reported first, since that says why.
const lastWordsPatience = 500 * time.Millisecond

// Run serves the host until that, the server or the window manager has gone.
func Run() error {
	listener, err := net.Listen("unix", "@"+screen.Tool)
	if err != nil {
		return err
	}
	calls, callsErr := listener.Accept()
	questions, questionsErr := listener.Accept()
	if err := errors.Join(callsErr, questionsErr, listener.Close()); err != nil {
		return err
	}
	d := &display{host: screen.NewLine(questions), ended: make(chan error, 3)}
	go func() { d.ended <- d.serve(screen.NewLine(calls)) }()
	return <-d.ended
}

func (d *display) serve(line screen.Line) error {
	for {
		var request screen.Request
		if err := line.Receive(&request); err != nil {
			return err
		}
		reply, err := d.perform(request)
		if errors.Is(err, io.EOF) {
			time.Sleep(lastWordsPatience)
			return errors.New("the X server has gone")
		}
		if err != nil {
			reply = screen.Reply{Error: err.Error()}
		}
		if err := line.Send(reply); err != nil {
			return err
		}
	}
}

func (d *display) perform(r screen.Request) (reply screen.Reply, err error) {
	switch r.Op {
	case screen.Start:
		return reply, d.start()
	case screen.Admit:
		return reply, d.admit(r.App, r.Display)
	case screen.AimPointer:
		return d.aimPointer(r.At)
	case screen.AimKeys:
		return d.aimKeys()
	case screen.Survey:
		return d.survey()
	case screen.ClipboardOwner:
		reply.App, err = d.clipboardOwner()
		return reply, err
	case screen.ReadClipboard:
		reply.Text, err = d.readClipboard(r.App)
		return reply, err
	}
	d.grab()
	defer d.ungrab()
	switch r.Op {
	case screen.Inject:
		err = d.inject(r.Events)
	case screen.Capture:
		reply.Image, err = d.capture(r.Picture)
	case screen.Focus:
		err = d.focusApp(r.App)
	case screen.Lift:
		err = d.lift()
	case screen.Reset:
		err = d.reset()
	case screen.WriteClipboard:
		d.writeClipboard(r.Text)
	case screen.Cancel:
	default:
		err = fmt.Errorf("there is no call %q", r.Op)
	}
	return reply, err
}
