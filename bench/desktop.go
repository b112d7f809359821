//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/writ-sandbox/writ/client"
)

// xdotool would otherwise sleep for 100 ms after the click.
var xdotoolClick = []string{"xdotool", "mousemove", "640", "400", "click", "--delay", "0", "1"}

// bareDesktop prints its display's number once an xterm is in the middle of the screen. It ends with its input.
const bareDesktop = `exec 3< <(exec Xvfb -displayfd 1 -screen 0 1280x800x24 -nolisten tcp 2>/dev/null)
server=$!
read -r number <&3
export DISPLAY=:$number
xterm -geometry +500+300 -e sleep 3600 >/dev/null 2>&1 &
xdotool search --sync --onlyvisible --class xterm >/dev/null && echo $number
read -r; kill $server`

// click is from the REST call to its answer, by when the X server has delivered the events.
func (b *bench) click() (err error) {
	if _, err := exec.LookPath("xdotool"); err != nil {
		return fmt.Errorf("%w; test/desktop/install installs it", err)
	}
	_, policyErr := b.server.Admin.PutPolicy(b.ctx, "desktop", []byte(`{scope: [{type: desktop, actions: [launch, pointer], apps: [xterm]}], budget: {max_ttl: 1h}}`))
	sandbox, sandboxErr := b.create("desktop")
	if err := errors.Join(policyErr, sandboxErr); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox)) }()
	step, err := b.server.Admin.OpenStep(b.ctx, sandbox, client.StepRequest{
		Step: "bench", TTLSeconds: 3600, Capabilities: []client.Capability{client.Desktop([]string{"launch", "pointer"}, "xterm")},
	})
	if err != nil {
		return err
	}
	act := func(action string) error {
		_, err := b.server.Admin.Act(b.ctx, sandbox, step.ID, strings.NewReader(action))
		return err
	}
	inside := func(env map[string]string, background bool, argv ...string) error {
		result, err := b.server.Admin.Exec(b.ctx, sandbox, client.ExecRequest{Argv: argv, Env: env, Background: background, KeepStdin: background})
		if err == nil && result.ExitCode != 0 {
			err = fmt.Errorf("%s exited with %d: %s", argv[0], result.ExitCode, result.Stderr)
		}
		return err
	}
	display, stop, err := startBareDesktop()
	if err != nil {
		return err
	}
	defer stop()
	if err := errors.Join(
		act(`{"action": "launch", "app": "xterm"}`),
		inside(nil, true, "bash", "-c", "{ "+bareDesktop+"; } >/tmp/display"), inside(nil, false, "timeout", "60", "sh", "-c", "until [ -s /tmp/display ]; do sleep 0.1; done"),
	); err != nil {
		return err
	}
	times, err := takeTurns(10*b.rounds,
		timed(func() error { return act(`{"action": "left_click", "coordinate": [640, 400]}`) }),
		timed(func() error { return inside(map[string]string{"DISPLAY": ":0"}, false, xdotoolClick...) }),
		timed(func() error {
			command := exec.Command(xdotoolClick[0], xdotoolClick[1:]...)
			command.Env = []string{"DISPLAY=:" + display}
			return command.Run()
		}))
	if err == nil {
		b.table.compare("A checked click, over REST", times[0], "`xdotool click` in the sandbox", times[1], 1)
		b.table.compare("The same", times[0], "`xdotool click` with no sandbox", times[2], 1)
	}
	return err
}

func startBareDesktop() (display string, stop func(), err error) {
	command := exec.Command("bash", "-c", bareDesktop)
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, command.Start()); err != nil {
		return "", nil, err
	}
	display, err = bufio.NewReader(output).ReadString('\n')
	return strings.TrimSpace(display), func() { _ = errors.Join(input.Close(), command.Wait()) }, err
}
