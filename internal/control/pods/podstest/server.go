package podstest

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// server is all of the workers' ports in one, on loopback. Each shows its own certificate.
type server struct {
	listener net.Listener
	http     http.Server
}

// New returns a cluster without pods.
func New(pools ...core.PodTemplate) (c *Cluster, err error) {
	c = &Cluster{Pools: pools, pods: map[string]core.Pod{}, workers: map[string]*Worker{}}
	if c.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	called := func(serverName string) *Worker {
		name, _, _ := strings.Cut(serverName, ".")
		return c.Worker(name)
	}
	mux := http.NewServeMux()
	mux.Handle(pb.NewWorkerServiceHandler(service{}))
	mux.Handle(pb.NewStepServiceHandler(service{}))
	c.http.ErrorLog, c.http.IdleTimeout = relay.Quiet, time.Minute
	c.http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), service{}, called(r.TLS.ServerName))))
	})
	go c.http.Serve(tls.NewListener(c.listener, &tls.Config{ //nolint:errcheck // it ends at Close
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if w := called(hello.ServerName); w != nil {
				return w.certificate.Load(), nil
			}
			return nil, errors.New("the pod has gone")
		},
	}))
	return c, nil
}

// Dial is for control.Config.
func (c *Cluster) Dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, c.listener.Addr().String())
}

// Close waits for the workers that are joining.
func (c *Cluster) Close() error {
	c.Settle()
	return c.http.Close()
}

// service does at once whatever it is asked.
type service struct {
	pb.UnimplementedWorkerServiceHandler
}

func (service) Start(context.Context, *pb.StartRequest) (*pb.StartResponse, error) {
	return &pb.StartResponse{}, nil
}

func (service) Stop(context.Context, *pb.StopRequest) (*pb.StopResponse, error) {
	return &pb.StopResponse{}, nil
}

func (service) Flush(context.Context, *pb.FlushRequest) (*pb.FlushResponse, error) {
	return &pb.FlushResponse{}, nil
}

func (service) Open(context.Context, *pb.Holding) (*pb.OpenResponse, error) {
	return &pb.OpenResponse{}, nil
}

func (service) Close(context.Context, *pb.CloseRequest) (*pb.CloseResponse, error) {
	return &pb.CloseResponse{}, nil
}

func (service) Save(ctx context.Context, request *pb.SaveRequest) (*pb.Manifest, error) {
	manifest := &pb.Manifest{Snapshot: request.GetSnapshot()}
	if w, _ := ctx.Value(service{}).(*Worker); w != nil {
		manifest.Runtime = w.runtime
	}
	for _, name := range layout.Parts {
		manifest.Parts = append(manifest.Parts, &pb.Part{Name: name, Sha256: make([]byte, 32)})
	}
	return manifest, nil
}
