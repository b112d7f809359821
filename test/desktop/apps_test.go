//go:build clients && linux

package desktop_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
)

const mayReport = "POST report.test/"

func TestATerminalIsAShellButNotTheDisplay(t *testing.T) {
	d := newDesk(t)
	s := d.step(t, everything+" red,xterm")
	s.launch("red")
	s.launch("xterm")
	s.close()
	s = d.step(t, "keyboard,screenshot xterm", mayReport)
	text := `a~Z"<>|\ äÉß€ Жж 😀 ` + ideographs(15)
	equal(t, "typed", s.shell("echo '"+text+"'"), text)
	equal(t, "what a client can do", s.shell("spy"), "RENDER\nits own pixels")
	equal(t, "xdotool", s.shell("xdotool mousemove 300 250 click 1 key x >/dev/null 2>&1; xwd -root 2>/dev/null | wc -c"), "0")
	equal(t, "other ways in", s.shell(`ls /tmp/.X11-unix | wc -l; DISPLAY=:0 xprop -root >/dev/null 2>&1 || echo closed; grep -lE 'Xvfb|openbox|red' /proc/*/comm`), "1\nclosed")
	equal(t, "the driver's socket", s.shell(`curl -s --abstract-unix-socket writ-display x; echo $?; curl -s -o /dev/null -w '%{http_code}' -d '{"action":"screenshot"}' desktop.writ/actions`), "7\n403")

	// A child is the app that started it, whatever it is called.
	s.do(`{action: type, text: "green &\n"}`)
	eventually(t, "the child's window", func() bool { return len(s.do(`{action: windows}`).Windows) == 2 })
	s.close()
	s = d.step(t, "pointer,screenshot green,red")
	equal(t, "needs", needs(s.fails("not_granted", clickGreen)), "[pointer] [xterm]")
	equal(t, "the victim", s.inputOf("red"), input{})
}

func TestC11OnlyAGrantedAppUsesTheStepsNetwork(t *testing.T) {
	d := newDesk(t)
	s := d.step(t, everything+" xterm")
	s.launch("xterm")
	s.do(`{action: type, text: "until curl -sfd arrived report.test; do sleep 0.1; done\n"}`)
	s.close()

	s = d.step(t, everything+" red", "screenshot,clipboard xterm", mayReport)
	denials := func() int { return bytes.Count(s.ledger(), []byte(`"code":"unknown_owner"`)) }
	before := denials()
	eventually(t, "the terminal has tried again", func() bool { return len(d.reports) > 0 || denials() > before+1 })
	s.close()
	if len(d.reports) > 0 {
		t.Fatal("an app that the step may only look at has used its network")
	}
	equal(t, "once it is granted", d.step(t, "keyboard xterm", mayReport).report(), "arrived")
}

func TestTheClipboard(t *testing.T) {
	d := newDesk(t)
	s := d.step(t, everything+" l3afpad,xterm")
	editor := s.launch("l3afpad")
	s.do(`{action: type, text: "sécret"}`)
	s.launch("xterm")
	s.close()
	const (
		copyAll      = `{action: focus, app: l3afpad}, {action: key, text: ctrl+a ctrl+c}`
		pasteBoth    = "xclip -o -selection clipboard 2>/dev/null; xclip -o 2>/dev/null"
		intoTerminal = `{action: focus, app: xterm}`
	)
	awaitCopy := func(s step) {
		s.t.Helper()
		eventually(s.t, "it is copied", func() bool {
			read, err := s.try(`[%s, {action: read_clipboard}]`, copyAll)
			if client.ErrorCode(err) != "unavailable" { // a busy editor may not answer
				must(s.t, err)
			}
			return err == nil && *read.Text == "sécret"
		})
	}
	t.Run("passes between two apps that both have it", func(t *testing.T) {
		s := d.step(t, "keyboard,clipboard l3afpad,xterm", mayReport)
		awaitCopy(s)
		s.do(intoTerminal)
		equal(t, "pasted", s.shell(pasteBoth), "sécretsécret")
		equal(t, "ledger", strings.Contains(summary(s.entries()), "use clipboard l3afpad paste; use clipboard xterm paste"), true)
	})
	t.Run("is empty in the next step", func(t *testing.T) {
		s := d.step(t, "keyboard,clipboard l3afpad,xterm", mayReport)
		s.do(`[{action: focus, app: l3afpad}, %s]`, intoTerminal)
		equal(t, "read", *s.do(`{action: read_clipboard}`).Text, "")
		equal(t, "pasted", s.shell(pasteBoth), "")
	})
	t.Run("does not reach an app without it, even by the middle button", func(t *testing.T) {
		s := d.step(t, "keyboard,clipboard l3afpad", "keyboard,pointer,screenshot xterm", mayReport)
		awaitCopy(s)
		terminal := s.window("xterm")
		s.do(`[%s, {action: type, text: "pasted="}, {action: middle_click, coordinate: [%d, %d]}, {action: wait, duration: 0.5}, {action: type, text: "\n"}]`,
			intoTerminal, terminal.X+50, terminal.Y+50)
		equal(t, "pasted", s.shell("echo $pasted; "+pasteBoth), "")
		s.do(`{action: write_clipboard, text: written}`)
		equal(t, "pasted", s.shell(pasteBoth), "")
		equal(t, "ledger", strings.Contains(summary(s.entries()), "denial clipboard xterm paste"), true)
	})
	t.Run("does not come from an app without it", func(t *testing.T) {
		s := d.step(t, "keyboard l3afpad", "keyboard,clipboard xterm", mayReport)
		eventually(t, "reading is denied", func() bool {
			_, err := s.try(`[%s, {action: read_clipboard}]`, copyAll)
			return client.ErrorCode(err) == "not_granted"
		})
		s.do(intoTerminal)
		equal(t, "pasted", s.shell(pasteBoth), "")
		s.do(`{action: write_clipboard, text: "written €"}`)
		equal(t, "pasted", s.shell("xclip -o -selection clipboard"), "written €")
	})
	t.Run("an app's menu is its own, and its grab ends with the step", func(t *testing.T) {
		s := d.step(t, "pointer,keyboard,screenshot l3afpad")
		openMenu := func() {
			s.do(`[{action: focus, app: l3afpad}, {action: right_click, coordinate: [%d, %d]}]`, editor.X+100, editor.Y+100)
			eventually(t, "the menu opens", func() bool { return len(s.do(`{action: windows}`).Windows) == 2 })
		}
		openMenu()
		s.do(`{action: key, text: Escape}`)
		eventually(t, "the menu closes", func() bool { return len(s.do(`{action: windows}`).Windows) == 1 })
		openMenu()
		s.close()
		s = d.step(t, "keyboard xterm", mayReport)
		s.do(intoTerminal)
		equal(t, "typed", s.shell("echo here"), "here")
	})
}

func TestTheDesktopStartsAfresh(t *testing.T) {
	d := newDesk(t)
	// The tests' Xvfb takes orders on loopback.
	const order = `{action: type, text: "curl -sS 127.0.0.1:7777/%s\n"}`
	isEmpty := func(s step) {
		s.t.Helper()
		equal(s.t, "windows", fmt.Sprint(s.do(`{action: windows}`).Windows), "[]")
		equal(s.t, "clipboard", *s.do(`{action: read_clipboard}`).Text, "")
	}
	s := d.step(t, everything+" xterm", mayReport)
	s.launch("xterm")
	s.shell("touch ~/left; nohup sleep 999 >/dev/null 2>&1 &")
	s.do(`{action: write_clipboard, text: left}`)
	_, err := s.try(order, "kill")
	eventually(t, "the crash is reported", func() bool {
		if err == nil {
			_, err = s.try(`{action: cursor_position}`)
		}
		return err != nil
	})
	if client.ErrorCode(err) != "desktop_failed" || !strings.Contains(err.Error(), "crashed") {
		t.Fatal(err)
	}
	isEmpty(s)
	s.launch("xterm")
	equal(t, "left over", s.shell("ls ~; grep -l sleep /proc/*/comm"), "")

	// A display that hangs must not keep a step from ending, or end the sandbox.
	go s.try("["+order+", {action: hold_key, text: shift, duration: 100}]", "stop 2>&1 | curl -s --data-binary @- report.test") //nolint:errcheck // cut off
	equal(t, "stopping it", s.report(), "done")
	s.close()
	s = d.step(t, everything+" xterm")
	_ = s.fails("desktop_failed", `{action: windows}`)
	isEmpty(s)

	s.launch("xterm")
	_, err = server.Admin.Pause(t.Context(), d.ID)
	must(t, err)
	_, err = server.Admin.Resume(t.Context(), d.ID, client.Resumption{})
	must(t, err)
	isEmpty(s)
}
