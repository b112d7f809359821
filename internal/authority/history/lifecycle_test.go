package history_test

import (
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

const serving = `
scope: [{type: port, ports: [80, 81]}]
budget: {requests: 5}
`

func TestStepsOutlastAPauseButNotALoss(t *testing.T) {
	run := historytest.Start(t, serving).Step("serve", "port 80,81").Use("serve", "port 80").Pause().Resume() // 3 to 6
	run.Add(ledger.Entry{Kind: ledger.StepRegranted, Step: "serve", Capabilities: historytest.Allow(t, "port 80")})
	run.Add(ledger.Entry{Kind: ledger.ExecutionEnded, Action: ledger.Action{Code: "lost"}}).Resume()
	expectAt(t, run.Export(), map[string]string{
		"#4": "5 left; standing[]; 1serve[port 80,81]",
		"#5": "5 left; standing[]; 1serve[port 80,81]",
		"#7": "5 left; standing[]; 1serve[port 80]",
		"#8": "5 left",
		"#9": "5 left; standing[]",
	})
}

func TestLifetimeWaitsInAPauseAndDeadlinesDoNot(t *testing.T) {
	run := historytest.Start(t, serving).Step("serve", "port 80").Pause()
	run.Entries[1].ExpiresAt = historytest.Noon.Add(time.Hour)
	run.Resume().Entries[4].Time = historytest.Noon.Add(3 * time.Hour)
	for text, paused := range map[string]bool{"14:00": true, "15:00": false} {
		moment, _ := history.ParseMoment(text, time.UTC)
		s, err := history.At(run.Export(), moment)
		if err != nil || len(s.Sandboxes) != 1 || s.Sandboxes[0].Paused != paused || len(s.Steps) > 0 {
			t.Errorf("at %s: got %+v, %v", text, s, err)
		}
	}
}
