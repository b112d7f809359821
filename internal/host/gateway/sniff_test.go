package gateway

import (
	"strings"
	"testing"
)

var openings = map[string]speech{
	"":                                  speaksTooLittle,
	"GET / HTTP/1.1\r\n":                speaksHTTP1,
	"PROPFIND /a HTTP/1.0\n":            speaksHTTP1,
	"GET /" + strings.Repeat("a", 5000): speaksHTTP1,
	"GET / HT":                          speaksTooLittle,
	"PRI * HTTP/2.0\r\n":                speaksTooLittle,
	http2Preface:                        speaksHTTP2,
	"\x16\x03\x01":                      speaksTLS,
	"\x16\x04":                          speaksOther,
	"SSH-2.0-OpenSSH_9.2 Debian\r\n":    speaksOther,
	"GET key\r\n":                       speaksOther,
	"\x00\x00\x00\x08\x04\xd2\x16\x2f":  speaksOther,
}

func TestClassify(t *testing.T) {
	for opening, want := range openings {
		if got := classify([]byte(opening)); got != want {
			t.Errorf("classify(%.40q) = %d, want %d", opening, got, want)
		}
	}
}

func FuzzClassifyDoesNotDependOnSegmentation(f *testing.F) {
	for opening := range openings {
		f.Add([]byte(opening), uint16(3))
	}
	f.Fuzz(func(t *testing.T, opening []byte, cut uint16) {
		opening = opening[:min(len(opening), maxSniffBytes)]
		whole := classify(opening)
		if len(opening) == maxSniffBytes && whole == speaksTooLittle {
			t.Fatal("undecided with a full buffer")
		}
		if early := classify(opening[:min(len(opening), int(cut))]); early != speaksTooLittle && early != whole {
			t.Fatalf("%d at first, and then %d", early, whole)
		}
	})
}
