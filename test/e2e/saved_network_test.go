//go:build linux

package e2e_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
)

func TestASandboxIsSavedWhileItsConnectionsTimeOut(t *testing.T) {
	needPython(t)
	b := defaultBox(t)
	// Each connection is closed on one side, and given up a second later.
	churn := b.talk("", `python3 -uc '
import collections, itertools, socket
server, kept = socket.create_server(("127.0.0.1", 8000)), collections.deque(maxlen=900)
for n in itertools.count():
    with socket.create_connection(("127.0.0.1", 8000)) as near:
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 1)
        kept.append(server.accept()[0])
    if n == 900: print("busy")'`)
	equal(t, churn.line(), "busy")
	for range 4 {
		ok(t, b.DeleteSnapshot(ctx, must(b.CreateSnapshot(ctx, b.ID))(t).ID))
		b.run("", "sleep 0.5")
	}
	b.pause()
	b.resume()
	b.run("", "true")
}

func TestASandboxResumesThoughItWasOpeningConnections(t *testing.T) {
	needPython(t)
	b := defaultBox(t)
	// Some are always waiting for the gateway, among listeners. Each must end up open or with an error.
	opener := b.talk("", `python3 -uc '
import itertools, select, socket, sys
for n in itertools.count():
    listeners, opening = [], []
    for _ in range(40):
        listeners.append(socket.create_server(("127.0.0.1", 0)))
        opening.append(near := socket.socket())
        near.setblocking(False)
        near.connect_ex(("198.19.255.253", 9))
    if n == 0: print("busy")
    for near in opening:
        select.select([], [near], [])
        if not near.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) and near.connect_ex(("198.19.255.253", 9)) in (114, 115): sys.exit("left open")
    if select.select([0], [], [], 0)[0]: break
print("settled")'`)
	equal(t, opener.line(), "busy")
	for range 4 {
		b.pause()
		patient, cancel := context.WithTimeout(ctx, time.Minute)
		_, err := b.Resume(patient, b.ID, client.Resumption{})
		cancel()
		ok(t, err)
	}
	opener.send("enough\n")
	equal(t, opener.line(), "settled")
}

func TestTheNetworkWorksThoughPacketsArrivedDuringASave(t *testing.T) {
	service := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		for r.URL.Path == "/trickle" && r.Context().Err() == nil {
			_, _ = w.Write([]byte{'.'})
			w.(http.Flusher).Flush()
			time.Sleep(5 * time.Millisecond)
		}
	})
	b := newBox(t, service.policy())
	b.run(b.open(getAPI), `for n in $(seq 12); do curl -sNo /tmp/got$n https://api.test/trickle >/dev/null 2>&1 & done
		for n in $(seq 12); do until [ -s /tmp/got$n ]; do sleep 0.05; done; done`)
	fork := b.fork()
	fork.run(fork.open(getAPI), "for n in 1 2 3 4; do curl -sSm 20 https://api.test/ || exit; done")
}

func TestAConnectionThatARestoreCutsSaysSo(t *testing.T) {
	needPython(t)
	b := defaultBox(t)
	holder := b.talk("", `python3 -uc '
import socket
near = socket.create_connection(("198.19.255.253", 53))
print("open")
input()
print(near.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0, near.recv(1))'`)
	equal(t, holder.line(), "open")
	b.move("")
	b.move("")
	equal(t, holder.ask("now"), "True b''")
}
