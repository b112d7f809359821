//go:build linux

package share_test

import (
	"errors"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/host/share"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

type caller func(*pb.ShareCall) *pb.ShareAnswer

func serve(t *testing.T, dir string) caller {
	server, err := share.NewServer(dir)
	if err != nil {
		t.Fatal(err)
	}
	near, far := net.Pipe()
	go server.Serve(far)
	link := vmlink.New(near)
	t.Cleanup(func() { link.Close() })
	return func(call *pb.ShareCall) *pb.ShareAnswer {
		answer := &pb.ShareAnswer{}
		if err := errors.Join(link.Send(call), link.Receive(answer)); err != nil {
			t.Fatal(err)
		}
		return answer
	}
}

func reading(path string, inode uint64) *pb.ShareCall {
	return &pb.ShareCall{Op: pb.ShareOp_SHARE_OP_READ, Path: []byte(path), Handle: 1, Inode: inode, Size: new(int64(1 << 40))}
}

func TestNoCallLeavesTheRootFollowsALinkOrOpensADevice(t *testing.T) {
	dir := t.TempDir()
	root := dir + "/root"
	if err := errors.Join(
		os.MkdirAll(root+"/sub", 0o755), os.WriteFile(dir+"/outside", []byte("x"), 0o644), os.WriteFile(root+"/sub/file", []byte("x"), 0o644),
		os.Symlink("sub", root+"/link"), os.Symlink("sub/file", root+"/last"), unix.Mkfifo(root+"/pipe", 0o644),
	); err != nil {
		t.Fatal(err)
	}
	call := serve(t, root)
	for _, path := range []string{"../outside", "sub/../../outside", dir + "/outside", "link/file", "last", "pipe", "..", "", "sub/file\x00"} {
		if call(reading(path, 0)).GetErrno() == 0 {
			t.Errorf("%q was read", path)
		}
	}
	for _, refused := range []*pb.ShareCall{
		{Op: pb.ShareOp_SHARE_OP_MAKE, Path: []byte("null"), Mode: new(uint32(unix.S_IFCHR | 0o666))},
		{Op: pb.ShareOp_SHARE_OP_CHANGE, Path: []byte("last"), Mode: new(uint32(0o777))},
		{Op: pb.ShareOp_SHARE_OP_LINK, Path: []byte("in"), Other: []byte("../outside")},
		{Op: pb.ShareOp_SHARE_OP_RENAME, Path: []byte("sub/file"), Other: []byte("../moved")},
		{Op: 99, Path: []byte("sub/file")},
	} {
		if call(refused).GetErrno() == 0 {
			t.Errorf("%v was served", refused)
		}
	}
	if got := call(reading("sub/file", 0)); string(got.GetData()) != "x" {
		t.Errorf("got %v", got)
	}
}

func TestNoCallLeavesASetuidFile(t *testing.T) {
	call, mode := serve(t, t.TempDir()), new(uint32(unix.S_IFREG|0o6755))
	for _, made := range []*pb.ShareCall{
		{Op: pb.ShareOp_SHARE_OP_OPEN, Path: []byte("opened"), Handle: 1, Mode: mode},
		{Op: pb.ShareOp_SHARE_OP_CHANGE, Handle: 1, Mode: mode, Modified: new(int64(1e9))},
		{Op: pb.ShareOp_SHARE_OP_MAKE, Path: []byte("made"), Mode: mode},
		{Op: pb.ShareOp_SHARE_OP_CHANGE, Path: []byte("made"), Mode: mode},
	} {
		if got := call(made); got.GetErrno() != 0 || got.GetStat().GetMode()&0o7700 != 0o700 {
			t.Errorf("%v: %v", made, got)
		}
	}
}

func TestANewServerOpensOnlyTheSameFileAgain(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/file", []byte("old"), 0o644), os.WriteFile(dir+"/next", []byte("new"), 0o644)); err != nil {
		t.Fatal(err)
	}
	inode := serve(t, dir)(reading("file", 0)).GetStat().GetInode()
	second := serve(t, dir)
	before := second(reading("file", inode))
	if err := os.Rename(dir+"/next", dir+"/file"); err != nil {
		t.Fatal(err)
	}
	if held := second(reading("file", inode)); string(before.GetData())+string(held.GetData()) != "oldold" {
		t.Errorf("got %v and %v", before, held)
	}
	if got := serve(t, dir)(reading("file", inode)); unix.Errno(got.GetErrno()) != unix.ESTALE {
		t.Errorf("got %v", got)
	}
}
