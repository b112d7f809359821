//go:build linux

// Package steprun is `writ step run` as a sandbox's own processes have it. It
// holds no key and no privilege: it asks the agent, which trusts nothing that it says.
package steprun

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/line"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Main returns the exit status.
func Main(args []string) int {
	code, note, err := run(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return 0
	}
	if err != nil {
		code, note = line.Refused, err.Error()
	}
	say(note)
	return code
}

func say(note string) {
	if note != "" {
		fmt.Fprintln(os.Stderr, "writ:", note)
	}
}

func run(args []string) (code int, note string, err error) {
	call, err := parse(args)
	if err != nil {
		return 0, "", err
	}
	dir, _ := os.Getwd() // without one, the agent says where the command starts
	call.Cwd, call.Env = []byte(dir), toBytes(os.Environ())
	offerTerminal(call)
	agent, err := dial()
	if err != nil {
		return 0, "", err
	}
	defer agent.Close()
	signals := make(chan os.Signal, 8)
	for _, sig := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	if err := agent.Send(call, unix.Stdin, unix.Stdout, unix.Stderr); err != nil {
		return 0, "", err
	}
	go func() {
		for sig := range signals {
			_ = agent.Send(&pb.InsideCall{Signal: int32(sig.(unix.Signal))}) // reading finds an agent that has gone
		}
	}()
	return follow(agent)
}

// dial returns the line that the agent hands out at its socket.
func dial() (line.Line, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: line.Socket})
	if errors.Is(err, fs.ErrNotExist) {
		return line.Line{}, errors.New("only a standing process can ask for a step, and this one is inside a step")
	}
	if err != nil {
		return line.Line{}, err
	}
	defer conn.Close()
	var event pb.InsideEvent
	handed, err := line.Line{UnixConn: conn}.Receive(&event)
	if err != nil {
		return line.Line{}, fmt.Errorf("the sandbox's agent did not answer: %w", err)
	}
	if len(handed) != 1 {
		return line.Line{}, errors.New(string(event.GetNote()))
	}
	return line.Adopt(handed[0])
}

func follow(agent line.Line) (code int, note string, err error) {
	for {
		var event pb.InsideEvent
		handed, err := agent.Receive(&event)
		if err != nil {
			return 0, "", fmt.Errorf("the sandbox's agent did not answer: %w", err)
		}
		if event.ExitCode != nil {
			return int(event.GetExitCode()), string(event.GetNote()), nil
		}
		say(string(event.GetNote()))
		if len(handed) == 1 {
			finish, err := relayTerminal(handed[0])
			if err != nil {
				return 0, "", err
			}
			defer finish()
		}
	}
}
