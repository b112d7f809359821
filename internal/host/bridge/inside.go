package bridge

// serveInside passes standing processes' requests for steps on to the control plane.
func (b *Bridge) serveInside() {}
