//go:build linux

// Package inside is the agent's side of `writ step run`: it passes a standing
// process's request to the host, and runs its command in the step that is granted.
package inside

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/line"
	"github.com/writ-sandbox/writ/internal/guest/scope"
	"github.com/writ-sandbox/writ/internal/guest/tree"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// callerPatience is how long a caller may take to state its request, or to take an event.
const callerPatience = 30 * time.Second

var errNotStanding = errors.New("only a standing process can ask for a step, and a step holds this one")

// Desk takes the requests of one guest.
type Desk struct {
	forest *tree.Forest
	scopes *scope.Set
	places chan struct{}
	// greeted is closed when the host has called, or has had its time to.
	greeted chan struct{}
	greet   func()

	mu   sync.Mutex
	host *host
}

// NewDesk has standing's view show the socket. Requests are refused unless the host calls ServeHost.
func NewDesk(forest *tree.Forest, scopes *scope.Set) *Desk {
	d := &Desk{forest: forest, scopes: scopes, places: make(chan struct{}, layout.MaxInsideSteps), greeted: make(chan struct{})}
	d.greet = sync.OnceFunc(func() { close(d.greeted) })
	time.AfterFunc(hostDelay, d.greet)
	scopes.FurnishStanding = d.listen
	return d
}

func (d *Desk) listen(ctx context.Context) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: line.Socket})
	if err != nil {
		return err
	}
	// On any other thread the name means another file.
	listener.SetUnlinkOnClose(false)
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for ctx.Err() == nil {
			if conn, err := listener.AcceptUnix(); err == nil {
				d.admit(line.Line{UnixConn: conn})
			} else {
				time.Sleep(100 * time.Millisecond) // descriptors may have run out
			}
		}
	}()
	return os.Chmod(line.Socket, 0o666)
}

func (d *Desk) admit(door line.Line) {
	defer door.Close()
	select {
	case d.places <- struct{}{}:
	default:
		tell(door, refusal(fmt.Errorf("%d steps from inside are open or waiting, which is the limit", layout.MaxInsideSteps)))
		return
	}
	caller, farEnd, err := handOutLine(door)
	if err != nil {
		<-d.places
		tell(door, refusal(err))
		return
	}
	go func() {
		s := &session{desk: d, caller: caller}
		s.serve(farEnd)
		<-d.places
		s.end()
	}()
}

// handOutLine gives the caller one end of a new socket, and returns that end's
// name. Whoever holds it is the caller: gVisor's peer credentials do not say.
func handOutLine(door line.Line) (near line.Line, farEnd string, err error) {
	// A child that is between fork and exec would count as a holder.
	syscall.ForkLock.RLock()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		syscall.ForkLock.RUnlock()
		return near, "", err
	}
	if farEnd, err = os.Readlink("/proc/self/fd/" + strconv.Itoa(ends[1])); err == nil {
		err = door.Send(&pb.InsideEvent{}, ends[1]) // the first bytes on a socket never wait
	}
	unix.Close(ends[1])
	syscall.ForkLock.RUnlock()
	if err != nil {
		unix.Close(ends[0])
		return near, "", err
	}
	near, err = line.Adopt(ends[0])
	return near, farEnd, err
}

// checkStanding refuses an adopted process and its children, which see standing's files but belong to a step.
func (d *Desk) checkStanding(farEnd string) error {
	if holder, err := d.forest.Holder(farEnd); err != nil || holder.Step != scope.Standing {
		return errNotStanding
	}
	return nil
}

// tell has no error: a caller that has gone is noticed by reading.
func tell(caller line.Line, event *pb.InsideEvent, descriptors ...int) {
	if caller.SetWriteDeadline(time.Now().Add(callerPatience)) == nil {
		_ = caller.Send(event, descriptors...)
	}
}

func refusal(err error) *pb.InsideEvent { return exit(line.Refused, err.Error()) }

func exit(code int32, note string) *pb.InsideEvent {
	return &pb.InsideEvent{ExitCode: &code, Note: []byte(note)}
}
