//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

// Under faults, leases are short, so that a run has time for many workers to be given up.
const faultLease, faultGiveUp = 4 * time.Second, 8 * time.Second

// member is a replica or a worker.
type member struct {
	*testbed.Process
	name, address string
	start         func() error
	// stops counts the times that it has ended, and stopping is set until then.
	stops    atomic.Int64
	stopping atomic.Bool
	running  bool
	// The cables are laid only for faults. A worker has both kinds, and a replica one to the database.
	outward, inward []*cable
}

// cluster is two replicas and three workers. The first of each is seldom restarted, so that a leak has time to show.
type cluster struct {
	options
	faulty            bool
	database          database
	replicas, workers []*member
	balancer          *balancer
	operator          *client.Client
	// events is the log of changes and faults.
	events *os.File
}

func startCluster(o options, p phase) (*cluster, error) {
	c := &cluster{options: o, faulty: p.faulty}
	c.dir = filepath.Join(o.dir, p.name)
	c.logs = filepath.Join(cmp.Or(o.logs, filepath.Join(o.dir, "logs")), p.name)
	c.database = database{programs: o.postgres, dir: filepath.Join(c.dir, "database")}
	err := cmp.Or(os.MkdirAll(c.dir, 0o711), os.MkdirAll(c.logs, 0o700), makeDisk(c.database.dir, c.faulty), makeDisk(c.snapshots(), c.faulty))
	if err == nil {
		c.database.log, err = os.Create(filepath.Join(c.logs, "database.log"))
	}
	if err == nil {
		c.events, err = os.Create(filepath.Join(c.logs, "events.log"))
	}
	if err == nil {
		err = c.database.create()
	}
	if err == nil {
		err = c.database.start()
	}
	var first *testbed.Server
	for i := 0; i < 2 && err == nil; i++ {
		first, err = c.addReplica(filepath.Join(o.dir, "bin"), i, first)
	}
	for i := 0; i < 3 && err == nil; i++ {
		err = c.addWorker(first, i)
	}
	if err == nil {
		c.balancer = newBalancer(c.replicas)
		c.operator = c.balancer.client(first.AdminKey)
	}
	return c, err
}

func (c *cluster) snapshots() string { return filepath.Join(c.dir, "snapshots") }

func (c *cluster) members() []*member { return slices.Concat(c.replicas, c.workers) }

// local gives ports below those that the kernel hands out, so that no connection takes one during a restart.
func local(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// way returns the address by which another is reached: itself, or under faults a new cable at the port.
func (c *cluster) way(to string, port int, cables *[]*cable) (string, error) {
	if !c.faulty {
		return to, nil
	}
	laid, err := layCable(local(port), to)
	if err == nil {
		*cables = append(*cables, laid)
	}
	return local(port), err
}

func (c *cluster) addReplica(bin string, i int, first *testbed.Server) (*testbed.Server, error) {
	m := &member{name: fmt.Sprint("replica-", i+1), address: local(7071 + i)}
	database, err := c.way(databaseAddress, 5433+i, &m.outward)
	s := testbed.NewServer(bin, filepath.Join(c.dir, m.name),
		"--no-worker", "--database", databaseURL(database), "--blobs", c.snapshots(), "--master-key", filepath.Join(c.dir, "master.key"))
	if c.faulty {
		s.Args = append(s.Args, "--lease", faultLease.String(), "--give-up", faultGiveUp.String())
	}
	s.URL, s.AdminKey = "http://"+m.address, cmp.Or(first, s).AdminKey
	m.Process, m.start, c.replicas = &s.Process, s.Start, append(c.replicas, m)
	return cmp.Or(first, s), cmp.Or(err, c.launch(m))
}

func (c *cluster) addWorker(first *testbed.Server, i int) error {
	m := &member{name: fmt.Sprint("worker-", i+1), address: local(7081 + i)}
	advertised, err := c.way(m.address, 7091+i, &m.inward)
	var join []string
	for j := range c.replicas {
		replica, failure := c.way(c.replicas[(i+j)%len(c.replicas)].address, 7100+10*i+j, &m.outward)
		join, err = append(join, "http://"+replica), cmp.Or(err, failure)
	}
	w, failure := first.NewWorker(m.name, filepath.Join(c.dir, m.name), "--listen", m.address, "--advertise", advertised)
	w.Join = strings.Join(join, ",")
	m.Process, m.start, c.workers = &w.Process, w.Start, append(c.workers, m)
	return cmp.Or(err, failure, makeDisk(w.Dir, c.faulty), c.launch(m))
}

func (c *cluster) launch(m *member) (err error) {
	if m.Log, err = os.Create(filepath.Join(c.logs, m.name+".log")); err != nil {
		return err
	}
	return m.up()
}

// up tries again, as a service manager would.
func (m *member) up() error {
	err := persist(context.Background(), time.Minute, func(context.Context) error { return m.start() })
	if m.running = err == nil; err != nil {
		return fmt.Errorf("start %s: %w", m.name, err)
	}
	return nil
}

func (m *member) down(signal syscall.Signal) {
	if m.stopping.Store(true); m.running {
		m.Signal(signal)
	}
	m.running = false
	m.stops.Add(1)
	m.stopping.Store(false)
}

func (m *member) restart(signal syscall.Signal) error {
	m.down(signal)
	return m.up()
}

func (c *cluster) stop() {
	for _, m := range c.members() {
		m.down(syscall.SIGKILL)
		m.KillHosts()
		for _, laid := range slices.Concat(m.inward, m.outward) {
			laid.Close()
		}
	}
	c.database.crash()
}
