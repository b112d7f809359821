package cli

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/cli/gitguard"
)

// guardRepositories forbids writing what would make this machine's git run the sandbox's code.
func (p *plan) guardRepositories() error {
	var writable []string
	for _, m := range p.private.Mounts {
		if m.Writable {
			writable = append(writable, m.Source)
		}
	}
	p.repositories = gitguard.Survey(writable)
	for _, path := range p.repositories.ReadOnly() {
		for _, place := range p.unnamedPlaces(path) {
			entry, err := fileCapability(place, capability.Write)
			if err != nil {
				return fmt.Errorf("cannot keep %s read-only: %w", path, err)
			}
			p.policy.Forbid, p.added.Guards = append(p.policy.Forbid, entry), append(p.added.Guards, entry)
		}
	}
	return nil
}

// unnamedPlaces returns where writable mounts show a path of this machine, unless the command may write there by name.
func (p *plan) unnamedPlaces(path string) (places []string) {
	for _, m := range p.private.Mounts {
		rest, inside := below(m.Source, path)
		if place := filepath.Join(m.Destination, rest); inside && m.Writable && !p.writesByName(place) {
			places = append(places, place)
		}
	}
	return places
}

func (p *plan) writesByName(place string) bool {
	held := p.policy.Standing
	if p.job.step != nil {
		held = slices.Concat(p.policy.EveryStep, policy.Entries(p.job.step.Capabilities))
	}
	return slices.ContainsFunc(held, func(e policy.Entry) bool {
		return e.Type == capability.FS && e.Mode == capability.Write && e.Mount == place && e.When == ""
	})
}

// mendRepositories undoes what no entry of forbid could prevent.
func (a *app) mendRepositories(p plan) error {
	changes, err := p.repositories.Undo(func(path string) bool { return len(p.unnamedPlaces(path)) > 0 })
	for _, change := range changes {
		a.notes.Linef("writ: %s appeared during the run and could make git run a program, so it was moved to %s", change.Path, filepath.Base(change.Aside))
	}
	return err
}
