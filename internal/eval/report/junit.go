package report

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/writ-sandbox/writ/internal/eval/result"
)

type junitProperties struct {
	XMLName xml.Name        `xml:"properties"`
	Items   []junitProperty `xml:"property"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	XMLName xml.Name      `xml:"testcase"`
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr"`
	Skipped *struct{}     `xml:"skipped"`
	Error   *junitProblem `xml:"error"`
	Failure *junitProblem `xml:"failure"`
	Out     string        `xml:"system-out,omitempty"`
	Err     string        `xml:"system-err,omitempty"`
}

type junitProblem struct {
	Type    string `xml:"type,attr"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes a suite for each agent, and a case for each trial. An infrastructure error is an error, and not a failure.
func (r Report) JUnit(to io.Writer) error {
	_, err := io.WriteString(to, xml.Header)
	out := xml.NewEncoder(to)
	out.Indent("", "  ")
	root := element("testsuites", "name", r.Suite)
	err = errors.Join(err, out.EncodeToken(root))
	for _, score := range r.Scores {
		counts := score.Outcomes
		suite := element("testsuite", "name", r.Suite+"."+score.Agent, "tests", strconv.Itoa(len(r.Tasks)*r.Repeats),
			"failures", strconv.Itoa(counts.Of(result.Scored)-counts.Of(result.Completion)),
			"errors", strconv.Itoa(counts[result.InfrastructureError]), "skipped", strconv.Itoa(score.NotRun),
			"timestamp", r.StartedAt.Format("2006-01-02T15:04:05"))
		err = errors.Join(err, out.EncodeToken(suite), out.Encode(junitProperties{Items: []junitProperty{
			{"policy", asText(r.Policy.Name)}, {"policy_hash", r.Policy.Hash}, {"completed", estimate(score.Completed)},
		}}))
		for trial, loadErr := range r.Trials(score.Agent) {
			if err = errors.Join(err, loadErr, out.Encode(r.junitCase(trial))); err != nil {
				return err
			}
		}
		err = errors.Join(err, out.EncodeToken(suite.End()))
	}
	return errors.Join(err, out.EncodeToken(root.End()), out.Close())
}

func element(name string, attributes ...string) xml.StartElement {
	e := xml.StartElement{Name: xml.Name{Local: name}}
	for i := 0; i < len(attributes); i += 2 {
		e.Attr = append(e.Attr, xml.Attr{Name: xml.Name{Local: attributes[i]}, Value: asText(attributes[i+1])})
	}
	return e
}

func (r Report) junitCase(t result.Trial) junitCase {
	c := junitCase{Class: asText(r.Suite + "." + t.Agent), Name: fmt.Sprintf("%s #%d", t.Task, t.Number), Time: fmt.Sprintf("%.3f", t.Seconds)}
	problem := &junitProblem{string(t.Outcome), asText(t.Words() + ": " + t.Reason), junitText(t.SetupOutput + t.CheckOutput)}
	switch {
	case t.Outcome == "":
		c.Skipped = &struct{}{}
		return c
	case t.Outcome == result.InfrastructureError:
		c.Error = problem
	case !t.Outcome.IsCompleted():
		c.Failure = problem
	}
	lines := []string{t.Words(), "ledger: " + t.Ledger}
	for _, grant := range t.Granted {
		lines = append(lines, fmt.Sprintf("granted: %s (%s)", grant.Capability, useOf(grant)))
	}
	for _, denied := range t.Denied {
		lines = append(lines, fmt.Sprintf("denied: %q (%s)", denied.What, result.Plural(denied.Times, "time")))
	}
	c.Out, c.Err = junitText(strings.Join(append(lines, "", t.Stdout), "\n")), junitText(t.Stderr)
	return c
}

// junitText also breaks up [[ATTACHMENT|path]], by which Jenkins and GitLab would publish a file that an agent has named.
func junitText(text string) string { return strings.ReplaceAll(asText(text), "[[", `[\u005b`) }

func useOf(g result.Grant) string {
	switch {
	case g.Uses == nil:
		return "use is not recorded"
	case *g.Uses == 0:
		return "not used"
	}
	return result.Plural(*g.Uses, "use")
}
