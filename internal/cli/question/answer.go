package question

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
)

const (
	refusal     = "no"
	wordLength  = 5
	longestLine = 12

	controlC, controlD, bell, backspace, controlU, escape, del = 0x03, 0x04, 0x07, 0x08, 0x15, 0x1b, 0x7f
)

// Confirm reports whether the person typed a word that is made now, so that nothing prepared earlier can say yes.
// It is for use within Take.
func (t *Terminal) Confirm(ctx context.Context) (bool, error) {
	word := randomWord()
	for ctx.Err() == nil {
		// This also limits a stream of guesses to a few a second.
		t.discardInput(replyPause)
		if _, err := fmt.Fprintf(t, "Type %s to approve, or %s to deny, and press Enter: ", word, refusal); err != nil {
			return false, err
		}
		answer, err := t.readLine(ctx)
		_, _ = io.WriteString(t, "\n") // the next read or write fails too
		if err != nil || answer == word || answer == refusal {
			return err == nil && answer == word, err
		}
		_, _ = io.WriteString(t, "\x1b[A\x1b[2K") // wrong answers must not scroll the question away
	}
	return false, ctx.Err()
}

func randomWord() string {
	const letters = "bcdfghjkmpqrstvwxz"
	word := make([]byte, 0, wordLength)
	for len(word) < wordLength {
		var random [1]byte
		if rand.Read(random[:]); int(random[0]) < len(letters) {
			word = append(word, letters[random[0]])
		}
	}
	return string(word)
}

func (t *Terminal) readLine(ctx context.Context) (string, error) {
	var l line
	for {
		key, err := t.key(ctx)
		if err != nil {
			return "", err
		}
		echo, done := l.press(key)
		if _, err := io.WriteString(t, echo); err != nil || done {
			return l.text, err
		}
	}
}

// line keeps letters, and skips escape sequences: a terminal's reply may quote the sandbox.
type line struct {
	text  string
	state int
}

const (
	inText = iota
	afterEscape
	inSequence
	inString
)

func (l *line) press(key byte) (echo string, done bool) {
	switch {
	case key == controlC || key == controlD:
		l.text = refusal
		return "", true
	case key == '\r' || key == '\n':
		return "", true
	case key == escape:
		l.state = afterEscape
	case l.state != inText:
		l.skip(key)
	case key == backspace || key == del:
		return l.erase(min(len(l.text), 1)), false
	case key == controlU:
		return l.erase(len(l.text)), false
	case 'a' <= key && key <= 'z' && len(l.text) < longestLine:
		l.text += string(rune(key))
		return string(rune(key)), false
	}
	return "", false
}

func (l *line) skip(key byte) {
	switch {
	case l.state == afterEscape && (key == '[' || key == 'O'):
		l.state = inSequence
	case l.state == afterEscape && (key == ']' || key == 'P' || key == '_' || key == '^' || key == 'X'):
		l.state = inString
	case l.state == afterEscape, l.state == inSequence && key >= '@', l.state == inString && key == bell:
		l.state = inText
	}
}

func (l *line) erase(count int) (echo string) {
	l.text = l.text[:len(l.text)-count]
	for range count {
		echo += "\b \b"
	}
	return echo
}
