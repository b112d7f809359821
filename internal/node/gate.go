//go:build linux

package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/gate"
	"github.com/writ-sandbox/writ/internal/gate/arm"
)

// GateOptions describe a writ gate. What is left empty has a default.
type GateOptions struct {
	// Description is the arm's file, and Controller the URL of its rosbridge.
	Description, Controller, Tenant string
	// The rest are as a worker's. Name is the arm's.
	Join                                    []string
	Token, Name, Listen, Advertise, DataDir string
	Log                                     *slog.Logger
}

// Guard returns once the gate has a lease and its arm is at rest. It runs no sandboxes, but joins and stops as a worker does.
func Guard(ctx context.Context, options GateOptions) (*Worker, error) {
	w := &Worker{node: node{log: cmp.Or(options.Log, slog.Default())}}
	if err := w.startGate(ctx, options); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *Worker) startGate(ctx context.Context, options GateOptions) error {
	description, err := readArm(options.Description)
	if err != nil {
		return err
	}
	if controller, err := url.Parse(options.Controller); err != nil || controller.Host == "" || (controller.Scheme != "ws" && controller.Scheme != "wss") {
		return errors.New("--controller needs the URL of the arm's rosbridge, such as ws://127.0.0.1:9090")
	}
	addresses, addressesErr := addressesOf(options.Join)
	dir, err := orStateDir(options.DataDir, strings.TrimSuffix("gate-"+url.PathEscape(options.Name), "-"))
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
	link, err := w.enrol(ctx, filepath.Join(dir, credentialsFile), addresses, WorkerOptions{Name: options.Name, Token: options.Token})
	if err != nil {
		return fmt.Errorf("join %s: %w", strings.Join(options.Join, ", "), err)
	}
	guard, gateErr := gate.New(gate.Config{
		Name: w.Name, Tenant: cmp.Or(options.Tenant, access.DefaultTenant), Description: description,
		ControllerURL: options.Controller, Dir: dir, Control: link, Log: w.node.log,
	})
	listener, address, err := at.open()
	if err = cmp.Or(gateErr, err); err != nil {
		return err
	}
	w.node.serve(tls.NewListener(listener, guard.TLS()), guard.Handler())
	w.node.closers, w.Dismissed = append(w.node.closers, func() error { defer link.Close(); return guard.Close() }), guard.Dismissed()
	return guard.Join(ctx, address)
}

func readArm(file string) (*arm.Description, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	description, err := arm.Parse(data, func(urdf string) ([]byte, error) {
		if !filepath.IsAbs(urdf) {
			urdf = filepath.Join(filepath.Dir(file), urdf)
		}
		return os.ReadFile(urdf)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return description, nil
}
