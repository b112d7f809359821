package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const defaultSessionLifetime = 12 * time.Hour

// StartSession returns a secret that stands for the caller's key for some hours, so that a browser need not keep the key's own.
func (k Keys) StartSession(ctx context.Context, caller Caller) (issued Issued, err error) {
	if err := caller.Require("start a session", Admin, Agent, Approver); err != nil {
		return issued, err
	}
	if !caller.SessionEnds.IsZero() {
		return issued, fault.New(fault.NotPermitted, "a session, or a secret that has been replaced, cannot start another session")
	}
	err = k.Store.Write(ctx, func(tx store.Tx) (err error) {
		// Otherwise a session could outlast a rotation or a removal that has just happened.
		if _, err = tx.APIKeyByHash(ctx, caller.Hash); errors.Is(err, store.ErrNotFound) {
			return fault.New(fault.Unauthenticated, "the key has been replaced or removed")
		} else if err == nil {
			issued, err = k.startSession(ctx, tx, caller.APIKey)
		}
		return err
	})
	return issued, err
}

func (k Keys) startSession(ctx context.Context, tx store.Tx, key store.APIKey) (Issued, error) {
	key.SessionEnds = store.Now().Add(cmp.Or(k.SessionLifetime, defaultSessionLifetime))
	issued := Issued{key, newSecret()}
	return issued, cmp.Or(tx.AddSession(ctx, hash(issued.Secret), key.ID, key.SessionEnds), Caller{key}.RecordOfKey(ctx, tx, ledger.SessionStarted, key))
}

// EndSession stops a session's secret from working.
func (k Keys) EndSession(ctx context.Context, secret string) error {
	err := k.Store.Write(ctx, func(tx store.Tx) error { return tx.DeleteSession(ctx, hash(secret)) })
	if errors.Is(err, store.ErrNotFound) {
		return fault.New(fault.Conflict, "the call was made with a key, and not with a session")
	}
	return err
}

// Person is somebody whom a provider has vouched for. Role is empty if their groups give them none.
type Person struct {
	// Subject never changes, and Name has an @, which no key's name can.
	Subject, Name string
	Tenant, Role  string
}

// SignIn starts a person's session. If they had another role, their key for that goes, with its sessions, tokens and runs' keys.
func (k Keys) SignIn(ctx context.Context, person Person) (issued Issued, err error) {
	err = k.Store.Write(ctx, func(tx store.Tx) error {
		had, err := tx.APIKeysOfPeople(ctx, person.Subject, person.Name)
		var key store.APIKey
		for _, old := range had {
			switch {
			case old.Subject != person.Subject && old.Tenant == person.Tenant:
				// Rules name their approvers, so a name must stand for one person.
				return fault.New(fault.Conflict, "somebody else has signed in as %s; an administrator can delete their key", person.Name)
			case old.Subject != person.Subject:
			case old.Tenant == person.Tenant && old.Role == person.Role:
				key, key.Name = old, person.Name
				err = cmp.Or(err, tx.RenameAPIKey(ctx, key.ID, key.Name))
			default:
				err = cmp.Or(err, tx.DeleteAPIKey(ctx, old.ID), Server.RecordOfKey(ctx, tx, ledger.KeyDeleted, old))
			}
		}
		if err == nil && person.Role != "" && key.ID == "" {
			key = issue(store.APIKey{Tenant: person.Tenant, Name: person.Name, Role: person.Role, Subject: person.Subject, Salt: rand.Text()}).APIKey
			// With a new ID they could approve what they have asked for.
			key.ID = fmt.Sprintf("key%.12x", hash(person.Tenant+" "+person.Subject))
			err = Server.add(ctx, tx, key)
		}
		if err == nil && person.Role != "" {
			issued, err = k.startSession(ctx, tx, key)
		}
		return err
	})
	if err == nil && person.Role == "" {
		err = fault.New(fault.NotPermitted, "%s is in no group that has a role here", person.Name)
	}
	return issued, err
}
