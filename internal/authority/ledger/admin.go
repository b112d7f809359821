package ledger

import "strings"

// adminPrefix begins what stands for a run's ID in a tenant's chain of administrative acts.
const adminPrefix = "admin:"

// AdminOf names a tenant's chain of administrative acts.
func AdminOf(tenant string) string { return adminPrefix + tenant }

// IsAdmin reports whether a chain is of administrative acts, and not a run's.
func IsAdmin(chain string) bool { return strings.HasPrefix(chain, adminPrefix) }

// The kinds of administrative act. Name is what it was done to, and Metadata has the details.
const (
	AdminStarted     Kind = "admin.started"
	PolicyStored     Kind = "policy.stored"
	PolicyDeleted    Kind = "policy.deleted"
	SecretStored     Kind = "secret.stored"
	SecretDeleted    Kind = "secret.deleted"
	TemplateStored   Kind = "template.stored"
	TemplateDeleted  Kind = "template.deleted"
	VolumeCreated    Kind = "volume.created"
	VolumeDeleted    Kind = "volume.deleted"
	KeyCreated       Kind = "key.created"
	KeyRotated       Kind = "key.rotated"
	KeyDeleted       Kind = "key.deleted"
	KeyRevoked       Kind = "key.revoked"
	SessionStarted   Kind = "session.started"
	QuotaSet         Kind = "quota.set"
	RunRemoved       Kind = "run.removed"
	OwnKeyRotated    Kind = "installation.key_rotated"
	OwnKeysWithdrawn Kind = "installation.keys_withdrawn"
	BackupTaken      Kind = "backup.taken"
	BackupRestored   Kind = "backup.restored"
	JoinTokenMade    Kind = "worker.token_made"
	WorkerDrained    Kind = "worker.drained"
	WorkerUndrained  Kind = "worker.undrained"
	WorkerRemoved    Kind = "worker.removed"
)

// Act returns an entry, whose details are names and values in turn.
func Act(kind Kind, by, name string, details ...string) Entry {
	entry := Entry{Kind: kind, By: by, Name: name, Metadata: map[string]string{}}
	for i := 0; i+1 < len(details); i += 2 {
		if details[i+1] != "" {
			entry.Metadata[details[i]] = details[i+1]
		}
	}
	return entry
}
