//go:build linux

package command

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// stdio is the agent's ends of a command's streams. With a terminal, input and stdout are its master.
type stdio struct {
	input, stdout, stderr *os.File
	terminal              bool
	// childEnds are closed once the child has them.
	childEnds []int
}

// open runs in the step's view, so that a terminal is one of the step's own.
func (s *stdio) open(terminal *pb.Terminal, owner int) ([]uintptr, error) {
	var (
		child [3]int
		errs  [3]error
	)
	if s.terminal = terminal != nil; s.terminal {
		child[0], errs[0] = s.openTerminal(terminal)
		child[1], child[2] = child[0], child[0]
	} else {
		s.input, child[0], errs[0] = s.pipe(0)
		s.stdout, child[1], errs[1] = s.pipe(1)
	}
	if !s.terminal || terminal.GetSeparateStderr() {
		s.stderr, child[2], errs[2] = s.pipe(1)
	}
	err := errors.Join(errs[:]...)
	// Programs open /dev/stdout anew, which takes owning what it leads to.
	for _, fd := range s.childEnds {
		err = errors.Join(err, unix.Fchown(fd, owner, owner))
	}
	return []uintptr{uintptr(child[0]), uintptr(child[1]), uintptr(child[2])}, err
}

func (s *stdio) pipe(childEnd int) (*os.File, int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, err
	}
	s.childEnds = append(s.childEnds, ends[childEnd])
	_, err := unix.FcntlInt(uintptr(ends[1-childEnd]), unix.F_SETFL, unix.O_NONBLOCK)
	return os.NewFile(uintptr(ends[1-childEnd]), "pipe"), ends[childEnd], err
}

func (s *stdio) openTerminal(size *pb.Terminal) (int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/pts/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	s.input = os.NewFile(uintptr(master), "terminal")
	s.stdout = s.input
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0), s.resize(size)); err != nil {
		return 0, err
	}
	slave, err := unix.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
	if err == nil {
		s.childEnds = append(s.childEnds, slave)
	}
	return slave, err
}

// OpenTerminal makes a terminal in the calling thread's view. The caller closes both ends.
func OpenTerminal(size *pb.Terminal, owner int) (master *os.File, slave int, err error) {
	var s stdio
	if _, err := s.open(size, owner); err != nil {
		s.closeChildEnds()
		s.close()
		return nil, 0, err
	}
	return s.input, s.childEnds[0], nil
}

func (s *stdio) resize(size *pb.Terminal) error {
	return withDescriptor(s.input, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.GetRows()), Col: uint16(size.GetCols())})
	})
}

func (s *stdio) closeChildEnds() {
	for _, fd := range s.childEnds {
		unix.Close(fd)
	}
}

func (s *stdio) close() {
	for _, file := range []*os.File{s.input, s.stdout, s.stderr} {
		file.Close()
	}
}

// pump copies a stream to the output until it ends or its deadline passes, and
// then calls copied. Later writes, by processes left behind, are discarded.
func pump(stream *os.File, out *output, stderr bool, copied func()) {
	defer stream.Close()
	buffer := make([]byte, 32<<10)
	var err error
	for err == nil {
		var n int
		if n, err = stream.Read(buffer); n > 0 {
			out.append(bytes.Clone(buffer[:n]), stderr)
		}
	}
	// What was written before the deadline may still be in the pipe, which holds no more than this.
	for left := layout.KeptOutput; left > 0 && errors.Is(err, os.ErrDeadlineExceeded); {
		var n int
		if withDescriptor(stream, func(fd int) (err error) { n, err = unix.Read(fd, buffer); return err }) != nil || n == 0 {
			break
		}
		out.append(bytes.Clone(buffer[:n]), stderr)
		left -= n
	}
	copied()
	if !errors.Is(err, io.EOF) && stream.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.Copy(io.Discard, stream)
	}
}

// withDescriptor leaves the file non-blocking, which File.Fd would not.
func withDescriptor(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
