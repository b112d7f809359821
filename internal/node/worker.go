//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker"
	"github.com/writ-sandbox/writ/internal/worker/uplink"
)

// WorkerOptions describe a writ worker. What is left empty has a default.
type WorkerOptions struct {
	// Join has the replicas' URLs. Token and Name are needed only the first time.
	Join                       []string
	Token, Name                string
	Listen, Advertise, DataDir string
	Substrate                  string
	Slots, Pool                int64
	// Pod is a directory that says which pod this is, in place of Token and Name.
	Pod string
	Log *slog.Logger
}

// Worker is a running writ worker.
type Worker struct {
	Name       string
	Unenforced []string
	// Dismissed gives the reason if the worker is removed.
	Dismissed <-chan error

	node node
	pod  pod
}

// Work returns once the worker has a lease, with the sandboxes of an earlier one taken over.
func Work(ctx context.Context, options WorkerOptions) (*Worker, error) {
	w := &Worker{node: node{log: cmp.Or(options.Log, slog.Default())}}
	if err := w.start(ctx, options); err != nil {
		if failure, ok := errors.AsType[*connect.Error](err); ok {
			err = fmt.Errorf("join %s: %s", strings.Join(options.Join, ", "), failure.Message())
		}
		return nil, errors.Join(err, w.Close())
	}
	w.Unenforced, w.Dismissed = w.node.worker.Unenforced(), w.node.worker.Dismissed()
	return w, nil
}

func (w *Worker) start(ctx context.Context, options WorkerOptions) error {
	addresses, addressesErr := addressesOf(options.Join)
	dir, err := orStateDir(options.DataDir, strings.TrimSuffix("worker-"+url.PathEscape(options.Name), "-"))
	if err = cmp.Or(addressesErr, err); err == nil {
		dir, err = w.node.claim(dir)
	}
	if err != nil {
		return err
	}
	at, err := facing(addresses[0], Listening{options.Listen, options.Advertise})
	if err != nil {
		return err
	}
	var link *uplink.Uplink
	if file := filepath.Join(dir, credentialsFile); options.Pod == "" {
		link, err = w.enrol(ctx, file, addresses, options)
	} else if w.pod, err = readPod(options.Pod); err == nil {
		w.Name, options.Slots = w.pod.name, 1
		link, err = w.pod.enrol(ctx, file, addresses)
	}
	if err != nil {
		return err
	}
	return w.node.startWorker(ctx, link, worker.Config{Name: w.Name, Pod: w.pod.uid, Substrate: options.Substrate, Dir: dir, Slots: options.Slots, Pool: options.Pool}, at)
}

// enrol lets the command that first started a worker start it again, when its token is spent.
func (w *Worker) enrol(ctx context.Context, file string, addresses []string, options WorkerOptions) (*uplink.Uplink, error) {
	credentials, err := uplink.Load(file)
	joined := credentials.Name != ""
	switch w.Name = cmp.Or(options.Name, credentials.Name); {
	case err != nil:
		return nil, err
	case joined && w.Name != credentials.Name:
		return nil, fmt.Errorf("%s is worker %s's; give this one another --data", filepath.Dir(file), credentials.Name)
	case !joined && (options.Token == "" || w.Name == ""):
		return nil, errors.New("a worker that has not joined needs --name and --token; writ workers token makes one")
	case options.Token == "":
		return uplink.New(credentials, addresses)
	}
	token, err := mtls.ParseJoinToken(options.Token)
	if err != nil {
		return nil, err
	}
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	link, err := uplink.Enrol(ctx, credentials, addresses, token.Root, &pb.JoinRequest{Secret: token.Secret, Name: w.Name})
	if joined && connect.CodeOf(err) == connect.CodePermissionDenied {
		return uplink.New(credentials, addresses)
	}
	return link, err
}

func addressesOf(urls []string) (addresses []string, err error) {
	for _, text := range urls {
		parsed, err := url.Parse(strings.TrimSpace(text))
		if err != nil || parsed.Hostname() == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
			return nil, fmt.Errorf("--join has %q, which is not a server's URL", text)
		}
		addresses = append(addresses, net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), parsed.Scheme)))
	}
	if len(addresses) == 0 {
		return nil, errors.New("--join needs a server's URL")
	}
	return addresses, nil
}

// facing fills in, as the worker's own, the address from which it reaches a replica.
func facing(replica string, at Listening) (Listening, error) {
	host, _, _ := net.SplitHostPort(at.Listen)
	if at.Listen != "" && (at.Advertise != "" || (host != "" && !net.ParseIP(host).IsUnspecified())) {
		return at, nil
	}
	// This sends nothing.
	probe, err := net.Dial("udp", replica)
	if err != nil {
		return at, err
	}
	defer probe.Close()
	own, _, err := net.SplitHostPort(probe.LocalAddr().String())
	return Listening{cmp.Or(at.Listen, net.JoinHostPort(own, "0")), cmp.Or(at.Advertise, own)}, err
}

// Close leaves running sandboxes for the next worker. A pod has none, so it hands its sandbox over first.
func (w *Worker) Close() error {
	if w.pod.uid != "" && w.Dismissed != nil {
		w.node.worker.Leave()
	} else {
		w.node.retireWorker()
	}
	return w.node.close()
}
