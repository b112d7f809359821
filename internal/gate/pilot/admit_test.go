package pilot_test

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/gate/gatetest"
	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

func TestTheCheckIsBounded(t *testing.T) {
	boom := gatetest.Boom()
	boom.Joints[0].Min, boom.Joints[0].Max = math.Inf(-1), math.Inf(1)
	envelope, err := motion.Prepare(gatetest.Envelope("boom"))
	if err != nil {
		t.Fatal(err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx            context.Context
		turns, seconds float64
		reason         string
	}{
		{t.Context(), 0, 300, ""},
		{t.Context(), 1e8, 1, "past 5m5s"},
		{ended, 0, 1, "cut short"},
	} {
		start := 2 * math.Pi * c.turns
		goal := rosbridge.Goal{Points: []motion.Point{{Positions: []float64{start, 0, 0}}, {Time: c.seconds, Positions: []float64{start + 0.1, 0, 0}}}}
		_, _, refusal := pilot.Judge(c.ctx, boom, []motion.Envelope{envelope}, make([]float64, 3), goal)
		if (refusal == nil) != (c.reason == "") || (refusal != nil && !strings.Contains(refusal.Reason, c.reason)) {
			t.Errorf("got %+v, want %q", refusal, c.reason)
		}
	}
}
