//go:build linux

package scope

import (
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Rehearse runs true in a scope that holds nothing, so that the first command finds the C library and the kernel's helpers loaded.
func (set *Set) Rehearse() error {
	const step = "rehearsal"
	if _, err := set.Open(&pb.OpenScopeRequest{Step: step}); err != nil {
		return err
	}
	if s, err := set.Get(step); err == nil {
		p, err := s.Start(Launch{
			Argv: []string{"true"}, Env: map[string]string{"PATH": layout.SystemPath}, Dir: "/", Account: set.defaults.user,
			Stdio: func() ([]uintptr, error) { return nil, nil },
		})
		if err == nil {
			<-p.Exited
			p.Tree.Release()
		}
	}
	return set.Close(step)
}
