package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// stepFlags describe a step, by its capabilities or by a file that has its request.
type stepFlags struct {
	file, name   string
	allow, write []string
	ttlSeconds   int
}

func (s *stepFlags) register(flags *pflag.FlagSet, defaultTTL string) {
	flags.StringArrayVar(&s.allow, "allow", nil, "grant a `CAPABILITY`: 'GET host/path', 'tcp host:port', 'read DIR' or root")
	flags.StringArrayVar(&s.write, "write", nil, "grant writing to `DIR` of the sandbox, not of this machine")
	flags.Var(flagValue(&s.ttlSeconds, "DURATION", parseSeconds), "ttl", "end the step after this long (default: "+defaultTTL+")")
	flags.Var(flagValue(&s.name, "NAME", parseName), "name", "the step's name in the ledger")
}

func (s *stepFlags) given() bool {
	return s.file != "" || s.name != "" || s.allow != nil || s.write != nil || s.ttlSeconds != 0
}

// lastsAsLongAsCommand reports whether the step has no deadline of the user's choosing.
func (s *stepFlags) lastsAsLongAsCommand() bool { return s.file == "" && s.ttlSeconds == 0 }

// stepRequest builds the request. --name and --ttl override a file's.
func (a *app) stepRequest(s stepFlags, defaultName string) (request policy.Request, err error) {
	switch {
	case s.file == "":
		request.Step = strings.ToValidUTF8(defaultName[:min(len(defaultName), policy.MaxStepNameBytes)], "")
		request.Capabilities, err = s.capabilities()
	case s.allow != nil || s.write != nil:
		err = errors.New("a step comes from a file or from --allow and --write, not from both")
	default:
		request, _, err = readDocument(a, s.file, policy.ParseRequest)
	}
	request.Step, request.TTLSeconds = cmp.Or(s.name, request.Step), cmp.Or(s.ttlSeconds, request.TTLSeconds)
	return request, err
}

func (s *stepFlags) capabilities() ([]capability.Capability, error) {
	var list []capability.Capability
	for _, text := range s.allow {
		c, err := capability.ParseAllow(text)
		if err != nil {
			return nil, fmt.Errorf("--allow %w", err)
		}
		list = append(list, c)
	}
	for _, dir := range s.write {
		c, err := fileCapability(dir, capability.Write)
		if err != nil {
			return nil, fmt.Errorf("--write: %w", err)
		}
		list = append(list, c)
	}
	return list, nil
}

func fileCapability(path string, mode capability.Mode) (capability.Capability, error) {
	c, err := capability.Capability{Type: capability.FS, Mount: path, Mode: mode}.Canonical()
	if fault, ok := errors.AsType[*capability.FieldError](err); ok {
		err = errors.New(fault.Message)
	}
	return c, err
}
