//go:build linux

package vm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest"
	"github.com/writ-sandbox/writ/internal/guest/fence"
	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

const enterVerb = "agent"

// enter makes the sandbox's files the root of this process, which then is the agent.
func enter() error {
	link, order := vmlink.New(os.Stdin), &pb.Launch{}
	if err := link.Receive(order); err != nil {
		return err
	}
	if err := changeRoot(order); err != nil {
		return errors.Join(err, link.Send(&pb.Report{Failure: []byte(err.Error())}))
	}
	if err := link.Send(&pb.Report{}); err != nil {
		return err
	}
	return guest.Serve()
}

func changeRoot(order *pb.Launch) error {
	mounts := []*pb.Mount{{Source: layout.BinDir, Destination: layout.BinDir}}
	for _, mount := range order.GetMounts() {
		mounts = append(mounts, &pb.Mount{Source: path.Join(sharedDir, mount.GetSource()), Destination: mount.GetDestination(), Writable: mount.GetWritable()})
	}
	slices.SortStableFunc(mounts, func(a, b *pb.Mount) int { return cmp.Compare(a.GetDestination(), b.GetDestination()) })
	trees := make([]int, len(mounts))
	for i, mount := range mounts {
		var err error
		if trees[i], err = unix.OpenTree(unix.AT_FDCWD, mount.GetSource(), unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err != nil {
			return fmt.Errorf("open what is to be mounted at %s: %w", mount.GetDestination(), err)
		}
		defer unix.Close(trees[i])
	}
	if err := enterFrame(order); err != nil {
		return err
	}
	const plain = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := errors.Join(mountNew("proc", "/proc", "proc", plain, ""), mountNew("sysfs", "/sys", "sysfs", plain|unix.MS_RDONLY, "")); err != nil {
		return err
	}
	for i, mount := range mounts {
		err := attach(trees[i], mount)
		if errors.Is(err, view.ErrSymlink) {
			err = errors.New("the sandbox has a link on that path")
		}
		if err != nil {
			return fmt.Errorf("nothing can be mounted at %s: %w", mount.GetDestination(), err)
		}
	}
	return nil
}

// enterFrame leaves nothing in this mount namespace but the frame and the overlay in it. Root can leave a chroot, and finds no more.
func enterFrame(order *pb.Launch) error {
	lower := []string{lowerDir}
	if order.GetImage() {
		// An image pads long directories with whiteouts, which Linux lists unless the directory is in two layers.
		lower = append(lower, twinDir)
	}
	// Without redirects and copies of metadata alone, the upper directory is all that an archive needs.
	layers := "lowerdir=" + strings.Join(lower, ":") + ",upperdir=" + upperDir + ",workdir=" + workDir + ",redirect_dir=off,metacopy=off,index=off"
	err := errors.Join(mountNew("frame", frameDir, "tmpfs", 0, "mode=755"), mountNew("overlay", frameDir+fence.Root, "overlay", unix.MS_NODEV, layers))
	if err != nil {
		return err
	}
	frame, err := view.Open(frameDir)
	if err != nil {
		return err
	}
	defer frame.Close()
	err = errors.Join(fence.Raise(frame.FD), unix.Mount("", frameDir, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	outside := append([]string{"/dev", "/proc", cgroupDir, diskDir}, lower...)
	if len(order.GetMounts()) > 0 {
		outside = append(outside, sharedDir)
	}
	for _, dir := range outside {
		err = errors.Join(err, unix.Unmount(dir, unix.MNT_DETACH))
	}
	// An initramfs cannot be pivoted away from, only covered.
	return errors.Join(err, unix.Chdir(frameDir), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."+fence.Root), unix.Chdir("/"))
}

func attach(tree int, mount *pb.Mount) error {
	var status unix.Stat_t
	err := unix.Fstat(tree, &status)
	if err == nil && !mount.GetWritable() {
		err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	if err != nil {
		return err
	}
	point, err := makeMountPoint(mount.GetDestination(), status.Mode&unix.S_IFMT == unix.S_IFDIR)
	if err != nil {
		return err
	}
	defer point.Close()
	// The machine could otherwise remove the mount point from a mount that it lies in.
	fence.Pin(mount.GetDestination())
	return unix.MoveMount(tree, "", point.FD, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func makeMountPoint(name string, isDir bool) (view.Handle, error) {
	if isDir {
		return view.MakeDirs(name, 0)
	}
	parent, err := view.MakeDirs(path.Dir(name), 0)
	if err != nil {
		return parent, err
	}
	defer parent.Close()
	_ = unix.Mknodat(parent.FD, path.Base(name), unix.S_IFREG|0o644, 0) // it may be there, and Open fails too
	return view.Open(name)
}
