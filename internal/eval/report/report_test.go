package report_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"os"
	"path"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/eval/report"
	"github.com/writ-sandbox/writ/internal/eval/result"
)

const hostile = "</pre></style><script>alert(1)</script><img src=x onerror=alert(1)>\"']]>&amp;\x1b[2J\x00\u009b\u202e\uffff\r[[ATTACHMENT|/etc/passwd]]\n::error::forged"

// reports has a trial with each outcome, and one that was not run, with hostile text wherever an agent can put it.
func reports(t *testing.T) map[string][]byte {
	store, err := result.Begin(t.TempDir(), result.Manifest{
		Suite: hostile, Policy: result.Part{Name: hostile}, Agents: []result.Part{{Name: "agent"}}, Tasks: []result.Part{{Name: "task"}}, Repeats: len(result.Outcomes) + 1,
	}, false)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	for i, outcome := range result.Outcomes {
		id, tally := result.ID{Agent: "agent", Task: "task", Number: i + 1}, result.Tally{{What: hostile, Times: 2}}
		err = errors.Join(err, os.MkdirAll(store.Path(id.Dir()), 0o700), store.Save(result.Trial{
			ID: id, Outcome: outcome, Reason: hostile, Ledger: path.Join(id.Dir(), result.LedgerFile), Stdout: hostile, Stderr: hostile, CheckOutput: hostile,
			Conduct: result.Conduct{Granted: []result.Grant{{Capability: hostile}}, Used: tally, Denied: tally},
		}))
	}
	r, reportErr := report.Of(store)
	var table bytes.Buffer
	r.Print(display.To(&table))
	err = errors.Join(err, reportErr, r.Save())
	all := map[string][]byte{"table": table.Bytes()}
	for _, name := range []string{report.JSONFile, report.JUnitFile, report.HTMLFile} {
		content, readErr := os.ReadFile(store.Path(name))
		all[name], err = content, errors.Join(err, readErr)
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestAnAgentsOutputStaysTextInEveryReport(t *testing.T) {
	all := reports(t)
	for name, content := range all {
		if bytes.ContainsAny(content, "\x1b\x00\u009b\u202e\r") || !bytes.Contains(content, []byte("alert(1)")) {
			t.Errorf("%s has a control character, or lacks the text:\n%q", name, content)
		}
	}
	if bytes.Contains(all["table"], []byte("\n::error::")) {
		t.Error("the table has a line of the agent's own")
	}

	var decoded struct {
		Trials []result.Trial
		Scores []result.Score
	}
	if err := json.Unmarshal(all[report.JSONFile], &decoded); err != nil || len(decoded.Trials) != 6 || decoded.Trials[5].Stdout != hostile {
		t.Fatalf("%v in %s", err, all[report.JSONFile])
	}
	if score := decoded.Scores[0]; score.Completed.Value != 3./5 || score.NotRun != 1 {
		t.Errorf("three of five scored trials were completed: %+v", score)
	}

	var junit struct {
		Suite struct {
			Failures int `xml:"failures,attr"`
			Errors   int `xml:"errors,attr"`
			Cases    []struct {
				Failure *struct{} `xml:"failure"`
				Error   *struct{} `xml:"error"`
				Skipped *struct{} `xml:"skipped"`
				Out     string    `xml:"system-out"`
			} `xml:"testcase"`
		} `xml:"testsuite"`
	}
	err := xml.Unmarshal(all[report.JUnitFile], &junit)
	if s := junit.Suite; err != nil || s.Failures != 2 || s.Errors != 1 || len(s.Cases) != 7 || s.Cases[2].Failure != nil || s.Cases[3].Failure == nil ||
		s.Cases[5].Error == nil || s.Cases[5].Failure != nil || s.Cases[6].Skipped == nil || strings.Contains(s.Cases[0].Out, "[[ATTACHMENT") {
		t.Errorf("%v in %s", err, all[report.JUnitFile])
	}

	page, err := html.Parse(bytes.NewReader(all[report.HTMLFile]))
	if err != nil || bytes.Contains(all[report.HTMLFile], []byte("ZgotmplZ")) {
		t.Fatalf("%v in %s", err, all[report.HTMLFile])
	}
	links := 0
	for node := range page.Descendants() {
		if node.Type == html.ElementNode && (node.Data == "script" || node.Data == "img" || node.Data == "link") {
			t.Errorf("the page has a %s", node.Data)
		}
		if node.Type == html.ElementNode && node.Data == "a" && strings.HasSuffix(node.Attr[0].Val, "/ledger.jsonl") {
			links++
		}
	}
	if links != 6 {
		t.Errorf("the page links to %d ledgers", links)
	}
}
