package cli

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTheLogWithholdsCredentials(t *testing.T) {
	for _, secret := range []struct{ before, secret, after string }{
		{"key ", "e2b_" + strings.Repeat("a", 40), " is bad"}, {"", "writ_join1_AbC-d_9", ""}, {"", "eyJhbGci.eyJzdWIi.c2ln", ""},
		{"postgres://", "writ:hunter2", "@db/writ"}, {`Get "https://hooks.test/x?`, "sig=hunter2", `": refused`},
	} {
		var out bytes.Buffer
		text := secret.before + secret.secret + secret.after
		newLog(&out, true, 0).Error(text, "error", errors.New(text), "subject", text)
		want := strings.ReplaceAll(secret.before+"[withheld]"+secret.after, `"`, `\"`)
		if strings.Count(out.String(), want) != 3 {
			t.Errorf("%q became %s", text, &out)
		}
	}
}

// recording is a machine that only notes how it was asked to serve.
type recording struct {
	Machine
	options ServeOptions
}

func (r *recording) Serve(_ context.Context, options ServeOptions) (Server, error) {
	r.options = options
	return Server{}, errors.New("noted")
}

func TestAConfigurationFileSetsTheFlagsThatAreNotGiven(t *testing.T) {
	dir := t.TempDir()
	serve := func(config string, args ...string) (ServeOptions, string) {
		file, machine, said := filepath.Join(dir, "writ.yaml"), &recording{}, &bytes.Buffer{}
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		Program{Machine: machine, Stdout: said, Stderr: said}.Main(t.Context(), append([]string{"serve", "--config", file}, args...))
		return machine.options, said.String()
	}
	got, _ := serve("\uFEFFlisten: 127.0.0.1:1\r\ndata: state\r\nblobs: s3://b/p\r\nretain: 90d\r\nno-worker: true\r\n"+
		"oidc-issuer: https://id.test\r\noidc-role: ['cn=a,dc=b=admin', b=approver]\r\n", "--listen", "127.0.0.1:2")
	if got.Listen != "127.0.0.1:2" || got.DataDir != filepath.Join(dir, "state") || got.Blobs != "s3://b/p" || got.Retain != 90*24*time.Hour ||
		!got.NoWorker || strings.Join(got.Roles, " ") != "cn=a,dc=b=admin b=approver" {
		t.Errorf("got %+v", got)
	}
	for config, cause := range map[string]string{
		"lease: 5s\nlisen: x": "line 2: lisen: unknown field", "lease: soon": "positive duration", "data:": "has no value", "data: ~/writ": "write the whole path",
		"listen: [a, b]": "single value", "config: other.yaml": "unknown field", "slots: 1\nslots: 2": "duplicate", "retain: 90": "unit",
	} {
		if _, said := serve(config); !strings.Contains(said, cause) {
			t.Errorf("%q gave %q, want %q", config, said, cause)
		}
	}
}
