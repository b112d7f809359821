// Judge answers, in simulated time, what a gate would send to its controller. It takes an arm's description,
// and reads and writes one line of JSON for each goal.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/gate/arm"
	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// zero is when every goal begins, on the controller's clock.
const zero = 100 * time.Second

type question struct {
	Pose     []float64
	Envelope capability.Capability
	Goal     json.RawMessage
	// Revoke is the share of the motion after which it is revoked, if it is.
	Revoke *float64
}

type answer struct {
	Refusal   string          `json:"refusal,omitempty"`
	Motion    json.RawMessage `json:"motion,omitempty"`
	Braking   json.RawMessage `json:"braking,omitempty"`
	RevokedAt float64         `json:"revoked_at,omitempty"`
}

func main() {
	data, readErr := os.ReadFile(os.Args[1])
	d, err := arm.Parse(data, func(urdf string) ([]byte, error) { return os.ReadFile(filepath.Join(filepath.Dir(os.Args[1]), urdf)) })
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); err == nil; {
		var q question
		if err = in.Decode(&q); err == nil {
			err = out.Encode(judge(d, q))
		}
	}
	if !errors.Is(err, io.EOF) {
		log.Fatal(cmp.Or(readErr, err))
	}
}

func judge(d *arm.Description, q question) (a answer) {
	envelope, err := motion.Prepare(q.Envelope)
	if err != nil {
		return answer{Refusal: err.Error()}
	}
	goal, failure := rosbridge.DecodeGoal(q.Goal, d.Names())
	if failure != nil {
		return answer{Refusal: failure.Reason}
	}
	path, _, refusal := pilot.Judge(context.Background(), d, []motion.Envelope{envelope}, q.Pose, goal)
	if refusal != nil {
		return answer{Refusal: refusal.Reason}
	}
	message := func(path *motion.Path) []byte {
		return rosbridge.TrajectoryOf(d.Names(), path).Goal(d.Controller.Action, rosbridge.NewID(), zero+rosbridge.Seconds(path.Start()), false)
	}
	if a.Motion = message(path); q.Revoke != nil {
		at := path.Start() + *q.Revoke*(path.End()-path.Start())
		a.RevokedAt, a.Braking = zero.Seconds()+at, message(path.Brake(d.Joints, at+d.Controller.Period.Seconds(), d.Controller.Latency.Seconds()))
	}
	return a
}
