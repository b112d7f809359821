//go:build linux

package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/api/rest"
	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/catalog"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/durable"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker"
	"github.com/writ-sandbox/writ/internal/worker/shelf"
	"github.com/writ-sandbox/writ/internal/worker/uplink"
)

const keptLedgers = 100

// Mount shows a directory or file of the machine in every sandbox. Its paths are absolute and clean.
type Mount struct {
	Source, Destination string
	// A Tool can be read without a grant, and is on PATH.
	Writable, Tool bool
}

// PrivateOptions describe the surroundings of a writ run.
type PrivateOptions struct {
	Mounts []Mount
	// PolicyDir is what a relative ca_file is relative to.
	PolicyDir string
	// LookupEnv supplies env credentials.
	LookupEnv func(string) (string, bool)
	Substrate string
	// Image becomes PrivateTemplate, unless it is empty. Progress is told of its pull.
	Image    string
	Progress func(format string, args ...any)
	// Unattended is for a caller that stores secrets, answers escalations and keeps ledgers itself. No other command finds it, and it has no Approver.
	Unattended bool
	// Snapshots lets its sandboxes be saved, which makes it start a little later.
	Snapshots bool
}

// Private is a control plane and a worker for this process alone. Its sandboxes end with the process.
type Private struct {
	// Client has an administrator's key.
	Client *client.Client
	// Approver has a key of its own, named after the user, since nobody can approve their own request.
	Approver   *client.Client
	Unenforced []string
	// LedgerDir keeps RUN.jsonl for the latest runs, and keys.json, which verifies them.
	LedgerDir string

	node   node
	dir    string
	locked *os.File
}

// StartPrivate first saves the ledgers of private nodes that were killed, and clears up after them.
func StartPrivate(ctx context.Context, options PrivateOptions) (*Private, error) {
	parent, parentErr := stateDir("private")
	ledgers, ledgersErr := PrivateLedgerDir()
	if err := errors.Join(parentErr, ledgersErr); err != nil {
		return nil, err
	}
	if err := errors.Join(os.MkdirAll(parent, 0o700), os.MkdirAll(ledgers, 0o700)); err != nil {
		return nil, err
	}
	var root store.Root
	if options.Image != "" {
		var err error
		if root, err = cacheImage(ctx, options.Image, options.Progress); err != nil {
			return nil, fmt.Errorf("image %s: %w", options.Image, err)
		}
	}
	mine, abandoned, err := claimDirs(parent, ledgers)
	if err != nil {
		return nil, err
	}
	for _, p := range abandoned {
		if err := p.clear(context.WithoutCancel(ctx)); err != nil {
			mine.node.log.Warn("cannot clear up after an earlier writ run", "directory", p.dir, "error", err)
		}
	}
	if err = store.Blank(ctx, filepath.Join(mine.dir, databaseFile), parent); err == nil {
		err = mine.open(ctx, options)
	}
	if err == nil {
		err = mine.connect(ctx, options)
	}
	if err == nil && !options.Unattended {
		err = mine.admitApprover(ctx, mine.Client.URL())
	}
	if err == nil && root.HasImage() {
		err = mine.node.plane.Templates.Adopt(ctx, PrivateTemplate, root)
	}
	if err != nil {
		return nil, errors.Join(err, mine.node.close(), os.RemoveAll(mine.dir), mine.locked.Close())
	}
	return mine, nil
}

// claimDirs makes and locks a directory, and locks those that nobody holds. It holds
// the parent meanwhile, so that no directory is seen between its making and its locking.
func claimDirs(parent, ledgers string) (mine *Private, abandoned []*Private, err error) {
	turn, err := os.Open(parent)
	if err != nil {
		return nil, nil, err
	}
	defer turn.Close()
	if err := unix.Flock(int(turn.Fd()), unix.LOCK_EX); err != nil {
		return nil, nil, err
	}
	claim := func(dir string) (*Private, error) {
		locked, err := lock(dir)
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
		return &Private{LedgerDir: ledgers, node: node{log: log}, dir: dir, locked: locked}, err
	}
	entries, err := turn.ReadDir(0)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if p, err := claim(filepath.Join(parent, entry.Name())); err == nil {
				abandoned = append(abandoned, p)
			}
		}
	}
	dir, err := os.MkdirTemp(parent, "")
	if err == nil {
		mine, err = claim(dir)
	}
	return mine, abandoned, err
}

// clear starts an abandoned node, so that closing it saves its ledgers.
func (p *Private) clear(ctx context.Context) error {
	err := p.open(ctx, PrivateOptions{})
	if err == nil {
		err = p.work(ctx, PrivateOptions{})
	}
	return errors.Join(err, p.Close())
}

func (p *Private) open(ctx context.Context, options PrivateOptions) error {
	return p.node.openPlane(ctx, p.dir, control.Config{
		MasterKey: filepath.Join(filepath.Dir(p.dir), masterKeyFile),
		Local:     &catalog.Local{LookupEnv: options.LookupEnv, PolicyDir: options.PolicyDir, HasSecrets: options.Unattended},
	})
}

func (p *Private) work(ctx context.Context, options PrivateOptions) error {
	state, err := filepath.EvalSymlinks(filepath.Dir(p.LedgerDir))
	if err != nil {
		return err
	}
	workerConfig := worker.Config{Substrate: options.Substrate, Dir: p.dir, Tethered: true, Hidden: []string{state}, Images: filepath.Join(state, sharedImages)}
	workerConfig.Unsaved, workerConfig.Shelf = !options.Snapshots, shelf.Linked(filepath.Join(p.dir, snapshotsDir))
	for _, mount := range options.Mounts {
		workerConfig.Mounts = append(workerConfig.Mounts, &pb.Mount{Source: mount.Source, Destination: mount.Destination, Writable: mount.Writable, Tool: mount.Tool})
	}
	// Parents must be mounted before their children.
	slices.SortStableFunc(workerConfig.Mounts, func(a, b *pb.Mount) int { return len(a.GetDestination()) - len(b.GetDestination()) })
	credentials, err := uplink.Fresh()
	if err != nil {
		return err
	}
	if err = p.node.startOwnWorker(ctx, credentials, workerConfig, Listening{Listen: loopback}); err == nil {
		p.node.sweep()
	}
	return err
}

// connect describes the API while the worker joins, since each takes a while.
func (p *Private) connect(ctx context.Context, options PrivateOptions) error {
	listener, err := net.Listen("tcp", loopback)
	if err != nil {
		return err
	}
	url := "http://" + listener.Addr().String()
	portsURL, err := ports.TemplateBeside(url)
	handler := make(chan http.Handler, 1)
	if err == nil {
		go func() { handler <- rest.Handler(p.node.plane, portsURL) }()
		err = p.work(ctx, options)
	}
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	p.node.serve(listener, <-handler)
	p.Unenforced = p.node.worker.Unenforced()
	return p.node.plane.Keys.Bootstrap(ctx, func(secret string) error {
		p.Client = client.New(url, secret, client.WithHTTPClient(&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}))
		return nil
	})
}

// Close ends the sandboxes and saves the ledgers. Only then is the rest removed.
func (p *Private) Close() error {
	defer p.locked.Close()
	if p.node.worker == nil {
		return p.node.close()
	}
	if err := errors.Join(p.saveLedgers(context.Background()), p.node.close()); err != nil {
		return err
	}
	return os.RemoveAll(p.dir)
}

func (p *Private) saveLedgers(ctx context.Context) error {
	plane, everything := p.node.plane, store.Page{Limit: math.MaxInt32}
	owner := access.Caller{APIKey: store.APIKey{Tenant: access.DefaultTenant, Role: access.Admin}}
	sandboxes, err := plane.Sandboxes.List(ctx, owner, "", everything)
	for _, sandbox := range sandboxes {
		err = errors.Join(err, plane.Sandboxes.Delete(ctx, owner, sandbox.ID()))
	}
	// The many ledgers of an unattended node, which has no such file, would push out those of writ run.
	if _, statErr := os.Stat(filepath.Join(p.dir, contactFile)); errors.Is(statErr, os.ErrNotExist) {
		return err
	}
	runs, listErr := plane.Runs.List(ctx, owner, everything)
	for _, run := range runs {
		err = errors.Join(err, durable.ReplaceWith(filepath.Join(p.LedgerDir, run.ID+".jsonl"), func(file io.Writer) error {
			return plane.Runs.Export(ctx, owner, run.ID, file)
		}))
	}
	return errors.Join(err, listErr, p.saveKeys(), p.dropOldLedgers())
}

func (p *Private) saveKeys() error {
	name := filepath.Join(p.LedgerDir, "keys.json")
	keys, err := json.Marshal(p.node.plane.Keyring.Keys().Published)
	if saved, _ := os.ReadFile(name); err != nil || slices.Equal(saved, keys) {
		return err
	}
	return durable.Replace(name, keys)
}

// dropOldLedgers relies on run IDs sorting by age.
func (p *Private) dropOldLedgers() error {
	entries, err := os.ReadDir(p.LedgerDir)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return filepath.Ext(entry.Name()) != ".jsonl" })
	for _, entry := range entries[:max(len(entries)-keptLedgers, 0)] {
		err = errors.Join(err, os.RemoveAll(filepath.Join(p.LedgerDir, entry.Name())))
	}
	return err
}
