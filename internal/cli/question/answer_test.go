package question

import "testing"

func TestLineKeepsOnlyTypedLetters(t *testing.T) {
	for keys, want := range map[string]string{
		"abx\x7fc\r":                         "abc",
		"xyz\x15a\n":                         "a",
		"\x7fa\x1b[?62;4cb\x1bOAc\r":         "abc",
		"\x1b]ltitle\x1b\\a\x1b]11;rgb\ab\r": "ab",
		"\x1bP1$rno\x1b\\\r":                 "",
		"\x1b]unfinished\x03":                refusal,
	} {
		var l line
		for i := range len(keys) {
			if _, done := l.press(keys[i]); done != (i == len(keys)-1) {
				t.Errorf("%q: done is %t at key %d", keys, done, i)
			}
		}
		if l.text != want {
			t.Errorf("%q: got %q, want %q", keys, l.text, want)
		}
	}
}
