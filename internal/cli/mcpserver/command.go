package mcpserver

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/writ-sandbox/writ/client"
)

// keptBytes is how much of the start of each stream is kept, and how much of its end.
const keptBytes = 8 << 10

const runCommandDescription = `Run a shell command in the sandbox. It has no network, and sees no data directory such as /work, ` +
	`but what "allow" declares or the policy gives every call. /tmp and the home directory are scratch. ` +
	`All its processes are killed when it ends. Of long output, the start and the end are shown.`

type commandArguments struct {
	Command string            `json:"command" jsonschema:"Run by /bin/sh -c"`
	Cwd     string            `json:"cwd,omitempty" jsonschema:"The directory to start in"`
	Env     map[string]string `json:"env,omitempty" jsonschema:"More environment variables"`
	Stdin   string            `json:"stdin,omitempty"`
	Declaration
}

func (s *Server) runCommand(ctx context.Context, step string, in commandArguments) (result, error) {
	events, err := s.Client.ExecStream(ctx, s.Sandbox.ID, client.ExecRequest{
		Argv: []string{"/bin/sh", "-c", in.Command}, Step: client.StepChoice{ID: step}, Cwd: s.resolve(in.Cwd), Env: in.Env, Stdin: in.Stdin,
	})
	if err != nil {
		return result{}, err
	}
	defer events.Close()
	var stdout, stderr ends
	for {
		switch event, err := events.Next(); {
		case err != nil:
			r := explain(err)
			r.advise("The command may have run, in whole or in part.")
			r.Stdout, r.Stderr = stdout.String(), stderr.String()
			return r, nil
		case event.Exit != nil:
			return ended(*event.Exit, stdout.String(), stderr.String()), nil
		case event.Output == nil:
		case event.Output.Stderr:
			stderr.add(event.Output.Data)
		default:
			stdout.add(event.Output.Data)
		}
	}
}

// resolve starts a relative path where commands start. It does not clean it, since ".." after a link is the sandbox's to read.
func (s *Server) resolve(name string) string {
	if s.Cwd == "" || path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(s.Cwd+"/"+name, "/")
}

// fileErrors are what a process is told of a path outside its capabilities. No denial is recorded for them.
var fileErrors = []string{"read-only file system", "no such file or directory", "permission denied", "directory nonexistent", "can't cd"}

func ended(exit client.Exit, stdout, stderr string) result {
	r := result{ExitCode: &exit.ExitCode, Stdout: stdout, Stderr: stderr}
	for _, denial := range exit.Denials {
		r.deny(denial)
	}
	if exit.StepEnded {
		r.Code, r.Error = "step_ended", "the command was killed because its step ended"
		r.remedy(r.Code)
	}
	for _, symptom := range fileErrors {
		if exit.ExitCode != 0 && strings.Contains(strings.ToLower(stderr), symptom) {
			r.advise(`If a path looked missing or read-only, the call may need "read DIR" or "write DIR" in "allow".`)
		}
	}
	return r
}

// ends keeps the start and the end of a stream, where errors and summaries are.
type ends struct {
	start, end []byte
	dropped    int
}

func (e *ends) add(data []byte) {
	fits := min(len(data), keptBytes-len(e.start))
	e.start, e.end = append(e.start, data[:fits]...), append(e.end, data[fits:]...)
	if over := len(e.end) - keptBytes; over > 0 {
		e.end, e.dropped = e.end[over:], e.dropped+over
	}
}

func (e *ends) String() string {
	var gap string
	if e.dropped > 0 {
		gap = fmt.Sprintf("\n[%d bytes left out]\n", e.dropped)
	}
	return strings.ToValidUTF8(string(e.start)+gap+string(e.end), "\uFFFD")
}
