//go:build linux

package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/cgroup"
)

// pooled is an execution without a route. Its host has not been released, so it ends with this worker.
type pooled struct {
	*execution
	// shape and files are what it was booted from.
	shape *pb.StartRequest
	files string
}

// bootInputs are the machine's files that a boot copies or holds open, and the directories in which upgrades replace such files.
var bootInputs = []string{
	"/etc", "/etc/hosts", "/etc/resolv.conf", "/etc/alternatives", "/etc/ssl", "/etc/ssl/certs", "/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt", "/usr", "/usr/bin", "/usr/lib", "/usr/lib/jvm",
}

// stampFiles changes when a boot would find other files on the machine.
func (w *Worker) stampFiles() string {
	var stamp []byte
	for _, name := range append([]string{w.config.HostBinary, os.Getenv("SSL_CERT_FILE")}, bootInputs...) {
		var status unix.Stat_t
		_ = unix.Stat(name, &status) // a missing file has zeros
		stamp = fmt.Appendln(stamp, status.Dev, status.Ino, status.Ctim.Nano())
	}
	return string(stamp)
}

func (s *pooled) fits(shape *pb.StartRequest, files string) bool {
	processes := s.record.Processes
	return s.files == files && proto.Equal(s.shape, shape) && errors.Join(processes.Bridge.Verify(), processes.Kernel.Verify()) == nil
}

func (w *Worker) bootPooled(shape *pb.StartRequest) (*pooled, error) {
	name := strings.ToLower(rand.Text())
	s := &pooled{w.newExecution(record{Version: recordVersion, BootID: w.bootID}), shape, w.stampFiles()}
	s.dir = filepath.Join(w.config.Dir, poolDir, name)
	ctx, cancel := context.WithTimeout(s.wanted, bootTimeout)
	defer cancel()
	err := w.build(ctx, s.execution, "writ-pooled-"+name, shape)
	if err == nil {
		_, err = s.host.Prepare(ctx, &pb.PrepareRequest{})
	}
	if err == nil {
		s.transport.CloseIdleConnections()
		err = s.record.write(s.dir)
	}
	if err != nil {
		err = fmt.Errorf("%w: %s", err, lastWords(s.dir, 1))
		w.discard(s)
		return nil, err
	}
	return s, nil
}

// inherit makes a pooled sandbox the execution's. Its first connection verifies the processes anew.
func (e *execution) inherit(s *pooled) error {
	s.abandon()
	e.process, e.link, e.journal.file, e.record.Cgroups = s.process, s.link, s.journal.file, s.record.Cgroups
	e.connect(*s.record.Processes)
	if err := os.Rename(s.dir, e.dir); err != nil {
		return errors.Join(err, os.RemoveAll(s.dir))
	}
	return nil
}

func (w *Worker) discard(s *pooled) {
	s.process.kill()
	<-s.process.exited
	s.letGo()
	w.clearPooled(s.dir)
}

// clearPooled removes what a pooled sandbox has left. After a failure its record stays, for the next worker.
func (w *Worker) clearPooled(dir string) {
	r, _ := readRecord(dir) // without one it has no control groups
	err := cgroup.Remove(r.Cgroups)
	if err == nil {
		err = os.RemoveAll(dir)
	}
	if err != nil {
		w.config.Log.Warn("cannot clear up after a pooled sandbox", "directory", dir, "error", err)
	}
}
