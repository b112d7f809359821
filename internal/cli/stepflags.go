package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// stepFlags describe a step, by its capabilities or by a file that has its request.
type stepFlags struct {
	file, name, reason          string
	allow, write, presets, more []string
	ttlSeconds                  int
}

func (s *stepFlags) register(flags *pflag.FlagSet, defaultTTL string) {
	flags.StringArrayVar(&s.allow, "allow", nil, "grant a `CAPABILITY`: 'GET host/path', 'tcp host:port', 'mcp host tool', 'port 8080', 'read DIR', root,\n'browser navigate host/path', 'desktop pointer,keyboard app' or 'robot arm workspace=...'")
	flags.StringArrayVar(&s.write, "write", nil, "grant writing to `DIR` of the sandbox, not of this machine")
	flags.StringArrayVar(&s.presets, "preset", nil, "grant what a tool needs: `NAME[:key=value,...]`; see writ policy presets")
	flags.Var(flagValue(&s.reason, "REASON", parseName), "escalate", "ask for what is beyond the scope or the budget, and say why")
	flags.StringSliceVar(&s.more, "more", nil, "with --escalate, ask for more budget, as `NAME=N,...`: steps, requests, bytes_out or a sum")
	flags.Var(flagValue(&s.ttlSeconds, "DURATION", parseSeconds), "ttl", "end the step after this long (default: "+defaultTTL+")")
	flags.Var(flagValue(&s.name, "NAME", parseName), "name", "the step's name in the ledger")
}

func (s *stepFlags) given() bool {
	return s.file != "" || s.name != "" || s.grants() || s.ttlSeconds != 0 || s.reason != "" || s.more != nil
}

func (s *stepFlags) grants() bool { return s.allow != nil || s.write != nil || s.presets != nil }

// lastsAsLongAsCommand reports whether the step has no deadline of the user's choosing.
func (s *stepFlags) lastsAsLongAsCommand() bool { return s.file == "" && s.ttlSeconds == 0 }

// stepRequest builds the request. --name, --ttl and --escalate override a file's.
func (a *app) stepRequest(s stepFlags, defaultName string) (request policy.Request, err error) {
	switch {
	case s.file == "":
		request.Step = strings.ToValidUTF8(defaultName[:min(len(defaultName), policy.MaxStepNameBytes)], "")
		request.Capabilities, err = s.capabilities()
	case s.grants():
		err = errors.New("a step comes from a file or from --allow, --preset and --write, not from both")
	default:
		request, _, err = readDocument(a, s.file, policy.ParseRequest)
	}
	request.Step, request.TTLSeconds = cmp.Or(s.name, request.Step), cmp.Or(s.ttlSeconds, request.TTLSeconds)
	if err == nil && (s.reason != "" || s.more != nil) {
		request.Escalate, err = s.escalate()
	}
	return request, err
}

// escalate leaves the reading of amounts to the parser of requests, so that both spell them alike.
func (s *stepFlags) escalate() (*policy.Escalate, error) {
	switch {
	case s.reason == "":
		return nil, errors.New("--more goes with --escalate REASON")
	case len(s.reason) > policy.MaxReasonBytes:
		return nil, fmt.Errorf("--escalate: the reason is longer than %d bytes", policy.MaxReasonBytes)
	}
	escalate := &policy.Escalate{Reason: s.reason}
	for _, item := range s.more {
		name, value, _ := strings.Cut(item, "=")
		if name == "" || value == "" {
			return nil, fmt.Errorf("--more %s: write NAME=N, such as requests=100 or bytes_out=10MB", item)
		}
		var amount any = value
		if _, err := json.Marshal(json.Number(value)); err == nil {
			amount = json.Number(value)
		}
		more := map[string]any{name: amount}
		if !slices.Contains(counters, name) {
			more = map[string]any{"sums": more}
		}
		document, err := json.Marshal(map[string]any{"step": "more", "escalate": map[string]any{"reason": "more", "budget": more}})
		if err != nil {
			return nil, err
		}
		parsed, err := policy.ParseRequest(document)
		if fault, ok := errors.AsType[*policy.Error](err); ok {
			err = errors.New(fault.Message)
		}
		if err != nil {
			return nil, fmt.Errorf("--more %s: %w", item, err)
		}
		escalate.Budget = escalate.Budget.Plus(parsed.Escalate.Budget)
	}
	return escalate, nil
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
	for _, spec := range s.presets {
		expanded, err := policy.ExpandPreset(spec)
		if err != nil {
			return nil, fmt.Errorf("--preset %s: %w", spec, err)
		}
		list = append(list, expanded...)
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
