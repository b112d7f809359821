//go:build linux

package steprun

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const usage = `Usage: writ step run [FLAGS] -- COMMAND...

Asks for a step, runs the command in it, and closes it. Inside a sandbox this is writ's only command.

  --allow CAPABILITY   'GET host/path', 'tcp host:port', 'mcp host tool', 'port 8080', 'read DIR' or root; may be repeated
  --write DIR          write to DIR; may be repeated
  --preset NAME        NAME or NAME:key=value,key=value; may be repeated
  --name NAME          the step's name in the ledger (default: the command's)
  --ttl DURATION       end the step after this long (default: renew it while the command runs)
  --escalate REASON    put what is beyond the scope to the policy's escalation rules
  --step FILE          a whole capability request, in place of the other flags
`

const maxDefaultName = 100

// request is written for the control plane to check, so that no policy code is in every sandbox's memory.
type request struct {
	Step         string            `json:"step"`
	Capabilities []any             `json:"capabilities"`
	TTLSeconds   int64             `json:"ttl_seconds,omitempty"`
	Escalate     map[string]string `json:"escalate,omitempty"`
}

// parse returns flag.ErrHelp if usage is what was asked for.
func parse(args []string) (*pb.InsideCall, error) {
	if len(args) < 2 || args[0] != "step" || args[1] != "run" {
		if len(args) > 0 && (args[0] == "help" || args[len(args)-1] == "--help" || args[len(args)-1] == "-h") {
			return nil, flag.ErrHelp
		}
		return nil, errors.New("inside a sandbox the only command is writ step run; see writ --help")
	}
	r := request{Capabilities: []any{}}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	file := flags.String("step", "", "")
	flags.StringVar(&r.Step, "name", "", "")
	for name, set := range map[string]func(string) error{"allow": r.allow, "write": r.write, "preset": r.preset, "ttl": r.ttl, "escalate": r.escalate} {
		flags.Func(name, "", set)
	}
	if err := flags.Parse(args[2:]); err != nil {
		return nil, err
	}
	if flags.Arg(0) == "" {
		return nil, errors.New("name a command to run, after --")
	}
	call := &pb.InsideCall{Argv: toBytes(flags.Args()), Renew: *file == "" && r.TTLSeconds == 0}
	var err error
	switch {
	case *file == "":
		name := path.Base(flags.Arg(0))
		r.Step = cmp.Or(r.Step, strings.ToValidUTF8(name[:min(len(name), maxDefaultName)], "?"))
		call.Request, err = json.Marshal(r)
	case flags.NFlag() > 1:
		err = errors.New("--step is sent as it is, so it takes no other flag")
	default:
		call.Request, err = readRequest(*file)
	}
	return call, err
}

// readRequest stops just past the limit, which the agent then reports.
func readRequest(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, layout.MaxInsideRequest+1))
}

func (r *request) allow(text string) error {
	c, err := capability.ParseAllow(text)
	r.Capabilities = append(r.Capabilities, c)
	return err
}

func (r *request) write(dir string) error {
	if dir == "" {
		return errors.New("name a directory")
	}
	dir, err := filepath.Abs(dir)
	r.Capabilities = append(r.Capabilities, capability.Capability{Type: capability.FS, Mount: dir, Mode: capability.Write})
	return err
}

func (r *request) preset(spec string) error {
	name, list, hasArguments := strings.Cut(spec, ":")
	entry := map[string]string{"preset": strings.TrimSpace(name)}
	r.Capabilities = append(r.Capabilities, entry)
	if !hasArguments {
		return nil
	}
	for argument := range strings.SplitSeq(list, ",") {
		key, value, found := strings.Cut(argument, "=")
		key = strings.TrimSpace(key)
		if _, repeated := entry[key]; repeated || !found {
			return errors.New("write NAME or NAME:key=value,key=value, with each key once")
		}
		entry[key] = strings.TrimSpace(value)
	}
	return nil
}

func (r *request) ttl(text string) error {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	ttl, err := time.ParseDuration(text)
	if err != nil || ttl < time.Second || ttl%time.Second != 0 {
		return errors.New("write a whole number of seconds, such as 30s or 5m")
	}
	r.TTLSeconds = int64(ttl / time.Second)
	return nil
}

func (r *request) escalate(reason string) error {
	r.Escalate = map[string]string{"reason": reason}
	return nil
}

func toBytes(list []string) [][]byte {
	converted := make([][]byte, len(list))
	for i, text := range list {
		converted[i] = []byte(text)
	}
	return converted
}
