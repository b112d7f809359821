//go:build linux

package node

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/uplink"
)

// pod is what Kubernetes has put in the directory that --pod names.
type pod struct{ name, uid, token, root string }

func readPod(dir string) (p pod, err error) {
	for name, field := range map[string]*string{"name": &p.name, "uid": &p.uid, "token": &p.token, "root": &p.root} {
		content, readErr := os.ReadFile(filepath.Join(dir, name))
		if *field = string(content); readErr != nil || len(content) == 0 {
			return p, fmt.Errorf("--pod needs the files name, uid, token and root in %s, as a pod that Writ has created has them", dir)
		}
	}
	return p, nil
}

// enrol needs the API server only the first time, and not when the container starts again.
func (p pod) enrol(ctx context.Context, file string, addresses []string) (*uplink.Uplink, error) {
	credentials, loadErr := uplink.Load(file)
	root, rootErr := base64.StdEncoding.DecodeString(p.root)
	if err := errors.Join(loadErr, rootErr); err != nil {
		return nil, err
	}
	if credentials.Name != "" {
		return uplink.New(credentials, addresses)
	}
	// Exiting would cost the kubelet's longer pause.
	const patience, eachPatience, pause = 2 * time.Minute, 15 * time.Second, 250 * time.Millisecond
	for began := time.Now(); ; time.Sleep(pause) {
		asking, cancel := context.WithTimeout(ctx, eachPatience)
		link, err := uplink.Enrol(asking, credentials, addresses, root, &pb.JoinRequest{Name: p.name, PodToken: p.token})
		if cancel(); err == nil || connect.CodeOf(err) == connect.CodePermissionDenied || ctx.Err() != nil || time.Since(began) > patience {
			return link, err
		}
	}
}
