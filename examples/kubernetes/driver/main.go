//go:build linux

// Command driver uses Writ on the example's cluster while parts of that fail, and checks what its clients see.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/writ-sandbox/writ/client"
)

// patience only keeps a failure from hanging.
const patience = 2 * time.Minute

var (
	ctx       = context.Background()
	substrate = os.Getenv("SUBSTRATE")
)

// demo calls one replica, and has the other to kill.
type demo struct {
	*client.Client
	other    *client.Client
	otherPod core.Pod
	keys     core.Secret
	sandbox  client.Sandbox
	terminal *terminal
}

func main() {
	d := connect()
	for _, scene := range []struct {
		title string
		play  func()
	}{
		{"The invoice step, in a pod", d.invoice},
		{"The sandbox's pod is evicted under an open terminal", d.evict},
		{"A replica is killed in the middle of a move", d.killReplica},
		{"The node is drained, and no other can take the sandbox", d.drain},
		{"The pod's worker is killed", d.killWorker},
		{"The API server is down", d.stopAPIServer},
		{"W4's tests run in a pod with a sandbox pod's privileges", testW4},
	} {
		began := time.Now()
		fmt.Println(scene.title + ":")
		scene.play()
		fmt.Printf("      (%.0f s)\n", time.Since(began).Seconds())
	}
}

func connect() *demo {
	d, roots := &demo{keys: get[core.Secret]("secret/writ-keys")}, x509.NewCertPool()
	roots.AppendCertsFromPEM(get[core.Secret]("secret/writ-tls").Data["ca.crt"])
	secure := client.WithHTTPClient(&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "writ"}}})
	replicas := get[core.PodList]("pods", "--selector", "app.kubernetes.io/component=server").Items
	require(len(replicas) == 2, "there are %d replicas", len(replicas))
	at := func(pod core.Pod) *client.Client {
		return client.New("https://"+pod.Status.PodIP+":7070", string(d.keys.Data["admin.key"]), secure)
	}
	d.Client, d.other, d.otherPod = at(replicas[0]), at(replicas[1]), replicas[1]
	return d
}

func (d *demo) now() client.Sandbox { return must(d.Sandbox(ctx, d.sandbox.ID)) }

// spare waits for the pool to have a ready pod.
func (d *demo) spare() (found client.Worker) {
	await("a pod of the pool is ready", func() bool {
		for _, found = range must(d.Workers(ctx)).Items {
			if found.State == "ready" && found.Sandboxes == 0 {
				return true
			}
		}
		return false
	})
	return found
}

// awaitNextPod returns the execution that the sandbox had before.
func (d *demo) awaitNextPod() client.Execution {
	before := d.sandbox.Execution
	await("the sandbox runs in another pod", func() bool {
		d.sandbox = d.now()
		return d.sandbox.State == "running" && d.sandbox.Execution.Pod != before.Pod
	})
	return before
}

func await(event string, happened func() bool) {
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(200 * time.Millisecond) {
		require(time.Now().Before(deadline), "gave up waiting until %s", event)
	}
}

// claim prints what has held, and ends the program otherwise.
func claim[T comparable](text string, got, want T) {
	require(got == want, "%s: got %+v, wanted %+v", text, got, want)
	fmt.Println("  ok ", text)
}

func require(holds bool, format string, args ...any) {
	if !holds {
		fmt.Fprintf(os.Stderr, "FAILED: "+format+"\n", args...)
		os.Exit(1)
	}
}

func check(err error) { require(err == nil, "%v", err) }

func must[T any](value T, err error) T {
	check(err)
	return value
}
