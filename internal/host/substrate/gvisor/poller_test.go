//go:build linux

package gvisor

import "testing"

func TestPollerIsLaidOutAsExpected(t *testing.T) {
	if !restPoller() {
		t.Fatal("gVisor's fastPathState has changed: mirror it again, or drop restPoller if this version parks its poller")
	}
}
