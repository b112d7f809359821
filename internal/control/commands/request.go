package commands

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Limits on a command.
const (
	// MaxInput is for the input that comes with a command, and for each piece sent later.
	MaxInput = 1 << 20
	// MaxArguments is for argv, env and cwd together.
	MaxArguments = 1536 << 10
	// maxKeptEnv is for variables that many commands get, and leaves each room for its own.
	maxKeptEnv = 512 << 10
	maxTag     = 256
)

// Request describes a command, and whose authority it has: an open step's, that of a step opened around it, or else standing's.
type Request struct {
	StepID      string
	StepRequest *policy.Request

	Argv       []string
	Env        map[string]string
	Cwd, User  string
	Stdin      []byte
	KeepStdin  bool
	Timeout    time.Duration
	Background bool
	Terminal   *pb.Terminal
	// Detachable commands go on when their caller leaves. A Tag is any name for listings to show.
	Detachable bool
	Tag        string
}

func (r Request) check(maxArguments int) error {
	texts := slices.Concat(r.Argv, []string{r.Cwd, r.User})
	for name, value := range r.Env {
		if name == "" || strings.Contains(name, "=") {
			return fault.New(fault.Invalid, "env: %.64q is not a variable's name", name)
		}
		texts = append(texts, name, value)
	}
	switch all := strings.Join(texts, " "); {
	case len(r.Argv) == 0 || r.Argv[0] == "":
		return fault.New(fault.Invalid, "argv must name a program")
	case strings.ContainsRune(all, 0):
		return fault.New(fault.Invalid, "argv, env and cwd cannot hold a NUL")
	case len(r.Tag) > maxTag:
		return fault.New(fault.Invalid, "a tag has at most %d bytes", maxTag)
	case len(all) > maxArguments:
		return fault.New(fault.TooLarge, "argv and env are limited to %d KiB together", maxArguments>>10)
	}
	return checkInput(r.Stdin)
}

func checkInput(data []byte) error {
	if len(data) > MaxInput {
		return fault.New(fault.TooLarge, "input is limited to %d MiB at a time; keep it open and send the rest in pieces", MaxInput>>20)
	}
	return nil
}

// checkFits is for the whole command, with its sandbox's variables, which travels as one message.
func (r Request) checkFits(id string) error {
	const followerName = 256
	if proto.Size(r.wire(id))+followerName > layout.MaxMessage {
		return fault.New(fault.TooLarge, "argv, env and stdin are limited to %d MiB together; keep the input open and send it later", layout.MaxMessage>>20)
	}
	return nil
}

func (r Request) wire(id string) *pb.RunRequest {
	return &pb.RunRequest{
		Command: id, Argv: r.Argv, Env: r.Env, Cwd: r.Cwd, User: r.User, Stdin: r.Stdin, KeepStdin: r.KeepStdin,
		TimeoutMs: (r.Timeout + time.Millisecond - 1).Milliseconds(), Background: r.Background, Terminal: r.Terminal,
		Detachable: r.Detachable, Tag: r.Tag,
	}
}

// CheckEnv refuses variables that no command could be given.
func CheckEnv(env map[string]string) error {
	return Request{Argv: []string{"env"}, Env: env}.check(maxKeptEnv)
}
