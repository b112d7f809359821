package suite

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/document"
)

// Agent is a program that is given a task.
type Agent struct {
	Name string
	Argv []string
	// Env has NAME, for this machine's value, or NAME=VALUE.
	Env []string
	// Inside runs it in the sandbox, on standing, and with no key.
	Inside bool
	// Digest is that of its program or script, if that is in the suite's directory.
	Digest string
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	plainWord    = regexp.MustCompile(`^[\w./-]+$`)
)

func (r reader) agent(n *document.Node, name string) Agent {
	agent, command := Agent{Name: name}, n
	if n.IsMapping() {
		n.OnlyFields([]string{"command", "env", "inside"})
		command, agent.Inside = n.Get("command"), n.Get("inside").Bool()
		for _, item := range n.Get("env").Items(maxItems) {
			variable, _, _ := strings.Cut(decodeText(item), "=")
			if strings.HasPrefix(checkVariable(item, variable), "WRIT_") {
				item.Failf("names that start with WRIT_ are the harness's to set")
			}
			agent.Env = append(agent.Env, item.Text())
		}
	}
	agent.Argv = decodeCommand(command.Required())
	words := agent.Argv
	if command.IsScalar() {
		words = strings.Fields(command.Text())
	}
	if agent.Inside || len(words) == 0 {
		return agent
	}
	if err := r.findProgram(words[0], command.IsScalar()); err != nil {
		command.Failf("cannot run %.80q: %v", words[0], err)
	}
	// Three words reach the script in "uv run agent.py". A later one may name a file that the agent writes.
	for _, word := range words[:min(len(words), 3)] {
		if info, err := os.Stat(r.path(word)); err == nil && info.Mode().IsRegular() && filepath.IsLocal(word) {
			agent.Digest = r.digest(command, r.path(word))
			break
		}
	}
	return agent
}

// findProgram keeps a slip in a name from being scored as an agent that always fails.
func (r reader) findProgram(word string, byShell bool) error {
	switch {
	case byShell && !plainWord.MatchString(word):
		return nil
	case strings.Contains(word, "/"):
		word = r.path(word)
	case byShell && exec.Command("sh", "-c", `command -v "$0"`, word).Run() == nil:
		return nil
	}
	_, err := exec.LookPath(word)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return errors.Unwrap(err)
}

// decodeCommand gives a text to the shell, and takes a list as it is.
func decodeCommand(n *document.Node) []string {
	var argv []string
	if n.IsScalar() {
		argv = []string{"sh", "-c", decodeText(n)}
	} else {
		for _, item := range n.Items(maxItems) {
			argv = append(argv, decodeText(item.Required()))
		}
	}
	if n.Given() && (len(argv) == 0 || argv[0] == "" || n.IsScalar() && strings.TrimSpace(n.Text()) == "") {
		n.Failf("must not be empty")
	}
	return argv
}

func checkVariable(n *document.Node, name string) string {
	if !variableName.MatchString(name) {
		n.Failf("%.80q is not the name of an environment variable", name)
	}
	return name
}
