//go:build linux

package worker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	maxReport = 256 << 10
	// unknownOffset is where a journal stands until the control plane has said how much of it the ledger has.
	unknownOffset = -1
)

// journal is the reading end of the file that a host records uses and denials in.
type journal struct {
	control   pb.ControlServiceClient
	execution *pb.Execution
	// file is nil if the execution never got as far as having one.
	file *os.File

	mu     sync.Mutex
	offset int64
}

func (j *journal) open(dir string) (err error) {
	j.file, err = os.OpenFile(filepath.Join(dir, journalFile), os.O_RDWR|os.O_CREATE, 0o600)
	return err
}

func (j *journal) reported() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.offset
}

// flush returns when the ledger has every line written before the call, followed by the ending if there is one.
func (j *journal) flush(ctx context.Context, ending *pb.Ending) error {
	var size int64
	if j.file != nil {
		status, err := j.file.Stat()
		if err != nil {
			return err
		}
		size = status.Size()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		lines, err := j.readLocked(size)
		if err != nil {
			return err
		}
		report := &pb.ReportRequest{Execution: j.execution, Offset: j.offset, Lines: lines}
		last := len(lines) == 0 && j.offset != unknownOffset
		if last {
			if report.Ending = ending; ending == nil {
				return nil
			}
		}
		answer, err := j.control.Report(ctx, report)
		if err != nil {
			return err
		}
		if last && answer.GetOffset() == j.offset {
			return nil
		}
		if j.offset = max(answer.GetOffset(), 0); j.offset > 0 && j.file != nil {
			// Where the file system cannot punch holes, the file just stays larger.
			_ = unix.Fallocate(int(j.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, j.offset)
		}
	}
}

// readLocked returns whole lines. An unfinished one records an action that did not proceed.
func (j *journal) readLocked(size int64) ([]byte, error) {
	if j.offset == unknownOffset || j.offset >= size {
		return nil, nil
	}
	data := make([]byte, min(size-j.offset, maxReport))
	n, err := j.file.ReadAt(data, j.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	end := bytes.LastIndexByte(data[:n], '\n') + 1
	if end == 0 && n == maxReport {
		return data, nil // no line is this long; the ledger shows it as a gap
	}
	return data[:end], nil
}
