package templates

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	maxOutputLines = 10_000
	maxLine        = 4096
)

// log is a build's. A nil one keeps nothing.
type log struct {
	store *store.Store
	build string

	mu              sync.Mutex
	lines, ofOutput int64
}

func printable(text string) string { return strings.ReplaceAll(router.Clip(text), "\x00", "") }

// add loses lines rather than fail, since a build that cannot write fails at its next result.
func (l *log) add(ctx context.Context, isOutput bool, lines ...string) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if room := maxOutputLines - l.ofOutput; isOutput && room < 0 {
		return
	} else if isOutput {
		if l.ofOutput += int64(len(lines)); int64(len(lines)) > room {
			lines = append(lines[:room], fmt.Sprintf("the log keeps only %d lines of output", maxOutputLines))
		}
	}
	err := l.store.Write(ctx, func(tx store.Tx) error {
		for i, text := range lines {
			if err := tx.AddBuildLine(ctx, store.BuildLine{Build: l.build, Seq: l.lines + int64(i), Time: store.Now(), Text: printable(text)}); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		l.lines += int64(len(lines))
	}
}

func (l *log) printf(ctx context.Context, format string, args ...any) {
	l.add(ctx, false, fmt.Sprintf(format, args...))
}

// transcript is a commands.Watcher that logs whole lines.
type transcript struct {
	ctx     context.Context
	log     *log
	command string
	rest    []byte
}

func (t *transcript) Started(command *pb.CommandInfo) error {
	t.command = command.GetCommand()
	return nil
}

func (t *transcript) Output(piece *pb.Output) error {
	t.rest = append(t.rest, piece.GetData()...)
	if end := bytes.LastIndexAny(t.rest, "\r\n") + 1; len(t.rest)-end > maxLine {
		t.flush(len(t.rest))
	} else {
		t.flush(end)
	}
	return nil
}

func (t *transcript) flush(end int) {
	if lines := strings.FieldsFunc(string(t.rest[:end]), func(r rune) bool { return r == '\r' || r == '\n' }); len(lines) > 0 {
		t.log.add(t.ctx, true, lines...)
	}
	t.rest = t.rest[end:]
}

func (t *transcript) close() { t.flush(len(t.rest)) }
