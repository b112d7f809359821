//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/arm"
	"github.com/writ-sandbox/writ/internal/gate/gatetest"
	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

const pointsPerSecond = 100

func (b *bench) robot() error {
	read := func(name string) ([]byte, error) { return os.ReadFile(filepath.Join("deploy", "arms", name)) }
	data, readErr := read("ur5e.yaml")
	ur5e, err := arm.Parse(data, read)
	if err != nil {
		return errors.Join(readErr, err)
	}
	const few, many = 400, 4000
	checks, err := takeTurns(b.rounds, checkWave(ur5e, few), checkWave(ur5e, many))
	if err != nil {
		return err
	}
	b.table.limit("Reading and checking a UR5e's goal of 4,000 points, beside its duration", 100*checks[1].median().Seconds()*pointsPerSecond/many, 1, "%")
	b.table.compare("The same", checks[1], "400 points", checks[0], 1.25*many/few)
	return b.braking()
}

// checkWave moves all six joints, over a keep_out box and close to the workspace's floor.
func checkWave(d *arm.Description, count int) operation {
	home, points := []float64{0, -1.4, 1.9, -2, -1.6, 0}, make([]motion.Point, count+1)
	for i := range points {
		sin, cos := math.Sincos(math.Pi / 2 * float64(i) / pointsPerSecond)
		points[i].Time = float64(i) / pointsPerSecond
		for _, middle := range home {
			points[i].Positions = append(points[i].Positions, middle+0.1*(1-cos)*(1-cos)/2)
			points[i].Velocities = append(points[i].Velocities, 0.1*(1-cos)*sin*math.Pi/2)
		}
	}
	message := rosbridge.TrajectoryOf(d.Names(), motion.Through(points)).Goal(d.Controller.Action, rosbridge.NewID(), 0, false)
	envelope, err := motion.Prepare(capability.Capability{
		MaxSpeed:  1,
		Workspace: []capability.Box{{Min: [3]float64{-0.4, -0.6, -0.1}, Max: [3]float64{0.9, 0.8, 0.9}}},
		KeepOut:   []capability.Box{{Min: [3]float64{0.2, 0, -0.2}, Max: [3]float64{0.7, 0.4, -0.08}}},
	})
	return timed(func() error {
		m, _ := rosbridge.Decode(message)
		goal, failure := rosbridge.DecodeGoal(m.Args, d.Names())
		if failure != nil {
			return errors.New(failure.Reason)
		}
		if _, _, refusal := pilot.Judge(context.Background(), d, []motion.Envelope{envelope}, home, goal); refusal != nil {
			return errors.New(refusal.Reason)
		}
		return err
	})
}

// braking times a revocation from when the gate has verified it until the controller has the braking trajectory, over loopback.
func (b *bench) braking() error {
	controller, d := gatetest.NewController(10*time.Millisecond), gatetest.Boom()
	server := httptest.NewServer(controller)
	defer server.Close()
	d.Controller.StaleAfter = time.Minute
	p := pilot.New(pilot.Config{
		Description: d, URL: strings.Replace(server.URL, "http", "ws", 1),
		Record: func(ledger.Observation) error { return nil }, Leased: func() bool { return true }, Publish: func(rosbridge.Message) {},
	})
	ctx, cancel := context.WithTimeout(b.ctx, 10*time.Minute)
	defer cancel()
	go p.Run(ctx)
	envelope, err := motion.Prepare(gatetest.Envelope(""))
	for p.Ready() != nil && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	var turn int64
	times, turnsErr := takeTurns(b.rounds, func() (time.Duration, error) {
		turn++
		if err := p.Hold(ctx, pilot.Terms{Turn: turn, Envelopes: []motion.Envelope{envelope}, Deadline: time.Now().Add(time.Minute)}); err != nil {
			return 0, err
		}
		goal, _ := rosbridge.Decode([]byte(gatetest.Goal("", 2.5, 0.1+2.5*math.Floor(1.5-controller.Commanded().Positions[0]/2.7), 0, 0)))
		if _, refusal := p.Start(ctx, p.Holder(), goal.Args, pilot.Agent{Result: func(int, rosbridge.Result) {}}); refusal != nil {
			return 0, fmt.Errorf("the gate refused: %s", refusal.Reason)
		}
		time.Sleep(time.Duration(300+turn%10*30) * time.Millisecond)
		revoked := time.Now()
		err := p.End(ctx, turn, pilot.Revoked)
		goals := controller.Received(rosbridge.SendGoal)
		return goals[len(goals)-1].At.Sub(revoked), err
	})
	if err = errors.Join(err, turnsErr); err == nil {
		b.table.compare("From a revocation at the gate to braking at the controller", times[0], "a UR5e's control period", samples{d.Controller.Period}, 1)
	}
	return err
}
