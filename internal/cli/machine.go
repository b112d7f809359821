package cli

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/writ-sandbox/writ/client"
)

// Machine runs sandboxes where the command itself runs.
type Machine interface {
	// Serve returns once the server is listening.
	Serve(ctx context.Context, options ServeOptions) (Server, error)
	// Work returns once the worker has a lease.
	Work(ctx context.Context, options WorkerOptions) (Worker, error)
	// Guard returns once an arm's gate has a lease.
	Guard(ctx context.Context, options GateOptions) (Worker, error)
	StartPrivate(ctx context.Context, options PrivateOptions) (Private, error)
	// FindPrivates returns this user's running private control planes.
	FindPrivates() ([]Found, error)
	// PrivateLedgerDir holds RUN.jsonl for the latest private runs, and keys.json, which verifies them.
	PrivateLedgerDir() (string, error)
	Examine(ctx context.Context) ([]Finding, error)
	// Mend installs the AppArmor profile and returns its path, or "" if this machine needs none.
	Mend(ctx context.Context) (string, error)
	PrepareKernel(ctx context.Context, deb string) (Kernel, error)
	// These are for a server that is not running.
	CheckBackup(archive io.Reader, masterKey string) (Restored, error)
	Restore(ctx context.Context, archive io.ReadSeeker, at Places) (Restored, error)
	RotateMaster(ctx context.Context, at Places, by string, withdraw bool) (file, kept string, err error)
}

// Places are where a server keeps things.
type Places struct{ DataDir, Database, Blobs, MasterKey string }

// Restored describes a backup.
type Restored struct {
	TakenAt time.Time `json:"taken_at"`
	Ledgers int64     `json:"ledgers,omitempty"`
	Entries int64     `json:"entries,omitempty"`
}

// ServeOptions are the flags of writ serve. What is empty has its default.
type ServeOptions struct {
	Listen, DataDir, DefaultPolicy, TLSCert, TLSKey        string
	WebhookURL, WebhookSecret                              string
	Database, Blobs, MasterKey, PortsURL                   string
	Kubernetes, AdminKey                                   string
	PublicURL                                              string
	Issuer, ClientID, ClientSecret, GroupsClaim, NameClaim string
	Roles, Scopes                                          []string
	SessionLifetime, Retain                                time.Duration
	Archive, Traces                                        string
	NoWorker                                               bool
	Substrate                                              string
	WorkerListen, WorkerAdvertise                          string
	Slots, Pool                                            int64
	Lease, GiveUp, CertificateLifetime                     time.Duration
	Log                                                    *slog.Logger
}

// WorkerOptions are the flags of writ worker.
type WorkerOptions struct {
	Join                                    []string
	Token, Name, Listen, Advertise, DataDir string
	Substrate                               string
	Slots, Pool                             int64
	Pod                                     string
	Log                                     *slog.Logger
}

// Worker runs sandboxes for a server elsewhere.
type Worker struct {
	Name       string
	Unenforced []string
	// Dismissed gives the reason if the worker is removed.
	Dismissed <-chan error
	Close     func() error
}

// Server is a control plane and worker that others may call.
type Server struct {
	URL, Console, AdminKeyFile string
	// CAFile is set if it made its own TLS certificate.
	CAFile     string
	Unenforced []string
	Close      func() error
}

// Mount shows a path of this machine in a sandbox. Both paths are absolute and clean.
type Mount struct {
	Source, Destination string
	Writable, Tool      bool
}

// PrivateOptions are what only writ run may take from this machine.
type PrivateOptions struct {
	Mounts []Mount
	// PolicyDir is what a relative ca_file starts from.
	PolicyDir string
	LookupEnv func(string) (string, bool)
	Substrate string
	// Image becomes the template "image", unless it is empty. Progress is told of its pull.
	Image    string
	Progress func(format string, args ...any)
	// Unattended is for a caller that stores secrets, answers escalations and keeps ledgers itself. No other command finds it, and it has no Approver.
	Unattended bool
	// Snapshots lets its sandboxes be saved, which makes it start a little later.
	Snapshots bool
}

// Private is a control plane and worker for this process alone.
type Private struct {
	Client *client.Client
	// Approver has a key of its own, since nobody may approve their own request.
	Approver   *client.Client
	Unenforced []string
	Close      func() error
}

// Found is the control plane of a writ run in another process.
type Found struct {
	PID      int
	Approver *client.Client
}

// Finding is the result of one of writ doctor's checks.
type Finding struct {
	Check string `json:"check"`
	// Status is ok, warning, or failed if sandboxes cannot run.
	Status string `json:"status"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}
