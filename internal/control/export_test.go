package control

import "github.com/writ-sandbox/writ/internal/control/store"

// Store lets a simulation close the database under a replica, as a crash does.
func (p *Plane) Store() *store.Store { return p.store }
