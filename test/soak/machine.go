//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// upstreamIP is one that any tenant may name, as it is not private. It is on the loopback of a network with no way out.
	upstreamIP = "11.0.0.1"
	probe      = "/usr/local/bin/probe"
)

// furnish sets up the namespaces that test/soak/run has made, and refuses any others.
func furnish(builtProbe string) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if os.Getppid() != 1 || loopback.Attrs().Flags&net.FlagUp != 0 {
		return errors.New("start it with test/soak/run, which gives it namespaces of its own")
	}
	program, err := os.ReadFile(builtProbe)
	return cmp.Or(err,
		netlink.LinkSetUp(loopback),
		netlink.AddrAdd(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(upstreamIP))}),
		unix.Mount("probe", filepath.Dir(probe), "tmpfs", 0, "mode=755"),
		os.WriteFile(probe, program, 0o755),
	)
}

const roomy = "size=4g"

// makeDisk makes a directory. One that is to be filled is a small file system of its own.
func makeDisk(dir string, fillable bool) error {
	if err := os.MkdirAll(dir, 0o700); err != nil || !fillable {
		return err
	}
	return unix.Mount("disk", dir, "tmpfs", 0, roomy+",mode=700")
}

// fill takes all the room on a disk for a while, and whatever comes free meanwhile.
func fill(ctx context.Context, dir string, while time.Duration) error {
	// Shrinking it first spares writing gigabytes.
	defer unix.Mount("", dir, "", unix.MS_REMOUNT, roomy) //nolint:errcheck // the cluster would not recover
	err := persist(ctx, time.Minute, func(context.Context) error {
		var disk unix.Statfs_t
		err := unix.Statfs(dir, &disk)
		return cmp.Or(err, unix.Mount("", dir, "", unix.MS_REMOUNT, fmt.Sprint("nr_blocks=", disk.Blocks-disk.Bfree+1024)))
	})
	if err != nil {
		return fmt.Errorf("shrink %s: %w", dir, err)
	}
	ballast, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return err
	}
	defer ballast.Close()
	chunk := make([]byte, 1<<20)
	for until := time.Now().Add(while); time.Now().Before(until) && rest(ctx, 20*time.Millisecond); {
		for err = nil; err == nil; {
			_, err = ballast.Write(chunk)
		}
		if !errors.Is(err, unix.ENOSPC) {
			return fmt.Errorf("fill %s: %w", dir, err)
		}
	}
	return nil
}
