package relay

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// keptModes are those that a full-screen program sets once and relies on: the alternate screen,
// cursor keys, the cursor, and the reporting of mouse, focus and paste.
var keptModes = []string{"1049", "1", "25", "1000", "1002", "1003", "1004", "1006", "2004"}

var modeChange = regexp.MustCompile(`\x1b\[\?([0-9;]+)([hl])`)

// modes remembers what a command has set. It is a courtesy: nothing depends on its being complete.
type modes struct {
	mu    sync.Mutex
	state map[string]string
}

func (m *modes) observe(output []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state == nil {
		m.state = map[string]string{}
	}
	for _, change := range modeChange.FindAllSubmatch(output, -1) {
		for mode := range strings.SplitSeq(string(change[1]), ";") {
			if slices.Contains(keptModes, mode) {
				m.state[mode] = string(change[2])
			}
		}
	}
}

// String sets the modes again, on a terminal that was reset.
func (m *modes) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var sequence strings.Builder
	for _, mode := range keptModes {
		changed := "h"
		if mode == "25" { // the only one that starts out set
			changed = "l"
		}
		if m.state[mode] == changed {
			sequence.WriteString("\x1b[?" + mode + changed)
		}
	}
	return sequence.String()
}
