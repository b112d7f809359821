package doctor

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/worker"
)

const probeName = "writ-doctor-probe"

// probe makes a trial in a child that starts as writ-host does, and has a network of its own.
func probe(ctx context.Context, writ string, trial Trial) error {
	child := exec.CommandContext(ctx, writ)
	child.Args, child.SysProcAttr = []string{probeName, string(trial)}, worker.HostNamespaces()
	child.SysProcAttr.Cloneflags |= unix.CLONE_NEWNET
	return run(child)
}

// BecomeProbe does not return if this process was started to make a trial.
func BecomeProbe() {
	// Being PID 1 shows that it is in the namespaces made for it, where a trial changes nothing of the machine.
	if len(os.Args) != 2 || os.Args[0] != probeName || os.Getpid() != 1 {
		return
	}
	if err := attempt(Trial(os.Args[1])); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func attempt(trial Trial) error {
	switch trial {
	case EnterNamespaces:
		// AppArmor lets the namespace be made, and then withholds its capabilities.
		return os.NewSyscallError("mount", unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	case MakeVeth:
		return netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "probe0", TxQLen: -1}, PeerName: "probe1", PeerTxQLen: -1})
	case OpenPacket:
		_, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0)
		return err
	default:
		return fmt.Errorf("there is no trial %q", trial)
	}
}
