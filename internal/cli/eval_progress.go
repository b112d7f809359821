package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/eval/report"
	"github.com/writ-sandbox/writ/internal/eval/result"
)

// evalProgress is a bar on a terminal, and otherwise a line for each trial.
type evalProgress struct {
	notes    *display.Printer
	terminal *os.File
	planned  int
	// resumed counts the trials that had a score already.
	resumed int
	began   time.Time

	mu     sync.Mutex
	counts result.Counts
	ended  int
}

func (a *app) newProgress(before report.Report) *evalProgress {
	p := &evalProgress{notes: a.notes, planned: before.Planned(), counts: result.Counts{}}
	if file, ok := a.Stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.terminal = file
	}
	for _, score := range before.Scores {
		for outcome, times := range score.Outcomes {
			p.counts[outcome] += times
		}
	}
	delete(p.counts, result.InfrastructureError)
	if p.resumed = p.counts.Of(result.Scored); p.resumed > 0 {
		p.notes.Linef("writ: %s has %d of the %s already; --fresh starts over", before.Root, p.resumed, result.Plural(p.planned, "trial"))
	}
	return p
}

func (p *evalProgress) left() int { return p.planned - p.resumed - p.ended }

func (p *evalProgress) add(t result.Trial) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended++
	if p.counts[t.Outcome]++; p.terminal == nil {
		line := fmt.Sprintf("[%d/%d] %s %s #%d: %s", p.resumed+p.ended, p.planned, t.Agent, t.Task, t.Number, t.Words())
		if t.Reason != "" {
			line += fmt.Sprintf(": %.200s", t.Reason)
		}
		p.notes.Linef("%s", line)
	}
}

// show draws the bar until hide.
func (p *evalProgress) show() (hide func()) {
	if p.began = time.Now(); p.terminal == nil {
		return func() {}
	}
	var drawing sync.WaitGroup
	done := make(chan struct{})
	drawing.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ; {
			p.draw(p.bar())
			select {
			case <-tick:
			case <-done:
				p.draw("")
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}

func (p *evalProgress) bar() string {
	const width = 20
	p.mu.Lock()
	defer p.mu.Unlock()
	done, completed, elapsed := p.resumed+p.ended, p.counts.Of(result.Completion), time.Since(p.began)
	line := fmt.Sprintf("[%-*s] %d/%d  %d completed, %d failed", width, strings.Repeat("=", width*done/p.planned), done, p.planned, completed, p.counts.Of(result.Scored)-completed)
	if faults := p.counts[result.InfrastructureError]; faults > 0 {
		line += ", " + result.Plural(faults, "error")
	}
	if line += "  " + elapsed.Round(time.Second).String(); p.ended > 0 {
		line += fmt.Sprintf(", %s left", (elapsed / time.Duration(p.ended) * time.Duration(p.left())).Round(time.Second))
	}
	return line
}

// draw keeps to one line of the screen.
func (p *evalProgress) draw(line string) {
	if columns, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && columns > 0 {
		line = line[:min(len(line), columns-1)]
	}
	_, _ = p.terminal.WriteString("\r" + line + "\x1b[K") // progress is not worth failing for
}
