//go:build linux

package node

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/ids"
)

const contactFile = "approver.json"

// contact is how this user's other commands reach a private node. It lasts no longer than that.
type contact struct {
	PID int    `json:"pid"`
	URL string `json:"url"`
	Key string `json:"key"`
}

func (p *Private) admitApprover(ctx context.Context, url string) error {
	name := "user"
	if me, err := user.Current(); err == nil && ids.CheckName("key", me.Username) == nil && me.Username != ledger.ByPolicy {
		name = me.Username
	}
	key, err := p.Client.CreateKey(ctx, client.KeyRequest{Name: name, Role: "approver"})
	if err != nil {
		return err
	}
	p.Approver = p.Client.WithKey(key.Key)
	data, err := json.Marshal(contact{os.Getpid(), url, key.Key})
	return errors.Join(err, os.WriteFile(filepath.Join(p.dir, contactFile), data, 0o600))
}

// Found is a writ run of this user's.
type Found struct {
	PID      int
	Approver *client.Client
}

// FindPrivates finds the private nodes that are running.
func FindPrivates() ([]Found, error) {
	parent, err := stateDir("private")
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var found []Found
	for _, entry := range entries {
		var c contact
		dir := filepath.Join(parent, entry.Name())
		if data, _ := os.ReadFile(filepath.Join(dir, contactFile)); json.Unmarshal(data, &c) != nil {
			continue
		}
		// A node that has died holds no lock, and its port may be anyone's by now.
		if unheld, err := lock(dir); err == nil {
			unheld.Close()
		} else if errors.Is(err, errInUse) {
			found = append(found, Found{c.PID, client.New(c.URL, c.Key)})
		}
	}
	return found, err
}
