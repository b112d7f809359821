//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const databaseAddress = "127.0.0.1:5432"

// database is a PostgreSQL with its default, durable settings.
type database struct {
	programs, dir string
	log           *os.File
	owner         *syscall.Credential
	server        *exec.Cmd
}

func databaseURL(address string) string {
	return "postgres://writ@" + address + "/postgres?sslmode=disable"
}

func (d *database) create() error {
	owner, err := user.Lookup("postgres")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(owner.Uid)
	gid, gidErr := strconv.Atoi(owner.Gid)
	d.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	if err := cmp.Or(uidErr, gidErr, os.Chown(d.dir, uid, gid)); err != nil {
		return err
	}
	return d.command("initdb", "--pgdata", "data", "--username", "writ", "--auth", "trust", "--no-sync", "--encoding", "UTF8", "--locale", "C.UTF-8").Run()
}

func (d *database) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(d.programs, program), args...)
	command.Dir, command.Env, command.Stderr = d.dir, []string{}, d.log
	command.SysProcAttr = &syscall.SysProcAttr{Credential: d.owner}
	return command
}

func (d *database) start() error {
	d.server = d.command("postgres", "-D", "data", "-h", "127.0.0.1", "-k", "")
	if err := d.server.Start(); err != nil {
		return err
	}
	err := persist(context.Background(), time.Minute, func(context.Context) error {
		return d.command("pg_isready", "--host", "127.0.0.1", "--username", "writ", "--dbname", "postgres").Run()
	})
	if err != nil {
		return fmt.Errorf("PostgreSQL did not start: %w", err)
	}
	return nil
}

// crash ends it without a checkpoint, so that its next start is a recovery.
func (d *database) crash() {
	if d.server != nil && d.server.Process != nil {
		_ = d.server.Process.Signal(syscall.SIGQUIT) // a full disk may have ended it
		_ = d.server.Wait()
	}
}
