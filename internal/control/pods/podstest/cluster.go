// Package podstest simulates Kubernetes and its pods' workers around real control planes, for tests and benchmarks.
// Its workers speak the protocol, but check no grant and run no guest.
package podstest

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster is a pods.Cluster.
type Cluster struct {
	// Intake is that of the replica which workers call. It must be set before a pod is created.
	Intake http.Handler
	// Pools are its pod templates.
	Pools []core.PodTemplate

	mu      sync.Mutex
	state   State
	pods    map[string]core.Pod
	workers map[string]*Worker
	booting sync.WaitGroup
	server
}

// State is what has gone wrong.
type State struct {
	// Down fails every call. With Unschedulable, new pods do not start. Runtime is what they say of their processor.
	Down, Unschedulable bool
	Runtime             string
}

var errDown = errors.New("the simulated API server is down")

// Pool returns a pod template.
func Pool(name string, annotations map[string]string) core.PodTemplate {
	return core.PodTemplate{
		ObjectMeta: meta.ObjectMeta{Name: name, UID: types.UID(name), Annotations: annotations},
		Template:   core.PodTemplateSpec{Spec: core.PodSpec{Containers: []core.Container{{Name: "worker"}}}},
	}
}

// Set changes the state.
func (c *Cluster) Set(state State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = state
}

func (c *Cluster) call(act func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state.Down {
		return errDown
	}
	act()
	return nil
}

// Templates implements pods.Cluster.
func (c *Cluster) Templates(context.Context) ([]core.PodTemplate, error) {
	return c.Pools, c.call(func() {})
}

// Create implements pods.Cluster. It replaces a pod with that name.
func (c *Cluster) Create(_ context.Context, pod *core.Pod) (uid string, err error) {
	uid = rand.Text()
	return uid, c.call(func() {
		pod.UID = types.UID(uid)
		if c.pods[pod.Name] = *pod; !c.state.Unschedulable {
			w := &Worker{Name: pod.Name, handler: c.Intake, runtime: c.state.Runtime}
			c.workers[w.Name] = w
			c.booting.Go(func() { w.boot(Token(pod.Name, uid)) })
		}
	})
}

// Status implements pods.Cluster.
func (c *Cluster) Status(_ context.Context, name string) (status core.PodStatus, err error) {
	err = c.call(func() {
		if _, exists := c.pods[name]; !exists {
			status.Phase = core.PodFailed
		} else if c.workers[name] == nil {
			status.Conditions = []core.PodCondition{{Type: core.PodScheduled, Status: core.ConditionFalse, Reason: core.PodReasonUnschedulable}}
		}
	})
	return status, err
}

// Delete implements pods.Cluster.
func (c *Cluster) Delete(_ context.Context, name, uid string) error {
	return c.call(func() {
		if uid == "" || string(c.pods[name].UID) == uid {
			delete(c.pods, name)
			delete(c.workers, name)
		}
	})
}

// List implements pods.Cluster.
func (c *Cluster) List(context.Context, string) (page []core.Pod, next string, err error) {
	err = c.call(func() { page = slices.Collect(maps.Values(c.pods)) })
	return page, "", err
}

// Token is what Review takes as bound to a pod.
func Token(name, uid string) string { return name + " " + uid }

// Review implements pods.Cluster.
func (c *Cluster) Review(_ context.Context, token string) (name, uid string, err error) {
	name, uid, _ = strings.Cut(token, " ")
	return name, uid, c.call(func() {})
}

// Worker returns a pod's, or nil.
func (c *Cluster) Worker(name string) *Worker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.workers[name]
}

// Settle waits until the pods that have been created have joined, or given up.
func (c *Cluster) Settle() { c.booting.Wait() }
