package document

import (
	"regexp"
	"strings"
)

// quotedOrComment is text in which anything may stand.
const quotedOrComment = `"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(?:^|[ \t])#.*`

// leftovers come with text that is pasted from a chat or a web page. The first group of each pattern is the leftover.
var leftovers = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile("(?m)^((?:```|~~~).*)"), "a Markdown code fence: keep only what is between the fences"},
	{regexp.MustCompile(`(?m)([\x{a0}\x{2007}\x{202f}])|` + quotedOrComment), "a no-break space: replace each with an ordinary space"},
	{regexp.MustCompile(`(?m)(?:^|[ \t,{])(//.*)|` + quotedOrComment), "a // comment: JSON has no comments, and YAML's start with #"},
}

// blamePasting returns the cause of a fault in its place, if blanking out some leftover makes the fault go away.
func blamePasting(text string, fault *Error, reread func(string) *Error) *Error {
	if len(text) > maxSearchedBytes {
		return fault
	}
	for _, leftover := range leftovers {
		var mended strings.Builder
		first, copied := -1, 0
		for _, match := range leftover.pattern.FindAllStringSubmatchIndex(text, -1) {
			if start, end := match[2], match[3]; start >= 0 {
				if first < 0 {
					first = start
				}
				mended.WriteString(text[copied:start] + " ")
				copied = end
			}
		}
		if first < 0 {
			continue
		}
		if next := reread(mended.String() + text[copied:]); next == nil || *next != *fault {
			return &Error{Line: 1 + strings.Count(text[:first], "\n"), Message: leftover.message}
		}
	}
	return fault
}
