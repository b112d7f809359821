//go:build linux

package e2e_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
)

// e2bUser calls the E2B door with one key.
type e2bUser struct {
	t   *testing.T
	key string
}

// e2bAnswer has the fields of every answer that these tests read.
type e2bAnswer struct {
	SandboxID, SnapshotID, Message, EnvdAccessToken, TrafficAccessToken string
}

func (u e2bUser) post(path, body string, want int) (answer e2bAnswer) {
	u.t.Helper()
	code, text := call(u.t, server(u.t), u.key, "POST", path, body)
	if code != want {
		u.t.Fatalf("POST %s: %d %s, want %d", path, code, text, want)
	}
	_ = json.Unmarshal([]byte(text), &answer)
	return answer
}

func (u e2bUser) create(body string) (*box, e2bAnswer) {
	u.t.Helper()
	s, made := server(u.t), u.post("/sandboxes", body, http.StatusCreated)
	u.t.Cleanup(func() { _ = s.Admin.DeleteSandbox(ctx, made.SandboxID) })
	return &box{s.Admin, must(s.Admin.Sandbox(ctx, made.SandboxID))(u.t), u.t, s}, made
}

func getWith(t *testing.T, path string, header http.Header) string {
	t.Helper()
	request := must(http.NewRequest(http.MethodGet, server(t).URL+path, nil))(t)
	request.Header = header
	response := must(http.DefaultClient.Do(request))(t)
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(must(io.ReadAll(response.Body))(t)))
}

func TestASandboxsTokenAndItsSignedURLsEndWithTheKeyThatGotThem(t *testing.T) {
	b := defaultBox(t)
	b.run("", "printf kept >/work/a")
	other := must(b.CreateKey(ctx, client.KeyRequest{Name: uniqueName(), Role: "admin"}))(t)
	token := e2bUser{t, other.Key}.post("/sandboxes/"+b.ID+"/connect", "", http.StatusOK).EnvdAccessToken
	header := http.Header{"E2b-Sandbox-Id": {b.ID}, "X-Access-Token": {token}}
	sum := sha256.Sum256([]byte("/work/a:read::" + token))
	signature := "&signature=" + url.QueryEscape("v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
	equal(t, getWith(t, "/files?path=/work/a", header), "200 kept")
	equal(t, getWith(t, "/files?path=/work/a"+signature, nil), "200 kept")
	contains(t, getWith(t, "/files?path=/etc/hosts"+signature, nil), "401 ")
	contains(t, getWith(t, "/files?path=/proc/sys/kernel/hostname", header), "200 sbx")
	contains(t, getWith(t, "/files?path=/proc/sys/../1/environ", header), "403 ")
	ok(t, b.DeleteKey(ctx, other.ID))
	contains(t, getWith(t, "/files?path=/work/a", header), "401 ")
	contains(t, getWith(t, "/files?path=/work/a"+signature, nil), "401 ")
}

func TestAnUploadsURLEndsWhenItsKeyIsRotated(t *testing.T) {
	s, hash := server(t), strings.Repeat("a", 64)
	key := must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: uniqueName(), Tenant: uniqueName(), Role: "admin"}))(t)
	_, answer := call(t, s, key.Key, "GET", "/templates/t/files/"+hash, "")
	var link struct{ URL string }
	ok(t, json.Unmarshal([]byte(answer), &link))
	isRefused := func(path string) bool {
		code, _ := call(t, s, "", "PUT", path, "")
		return code == http.StatusUnauthorized
	}
	path := strings.TrimPrefix(link.URL, s.URL)
	equal(t, isRefused(path), false)
	equal(t, isRefused(strings.Replace(path, hash, strings.Repeat("b", 64), 1)), true)
	equal(t, isRefused(strings.Replace(path, "ticket=", "ticket=1", 1)), true)
	must(s.Admin.RotateKey(ctx, key.ID, client.KeyRotation{}))(t)
	equal(t, isRefused(path), true)
}

func TestAPortsServerSeesNoKeyOrTokenOfWrits(t *testing.T) {
	admin := e2bUser{t, server(t).AdminKey}
	b, made := admin.create("{}")
	listener := b.talk("", `perl -MIO::Socket::INET -e '$|=1; $s=IO::Socket::INET->new(LocalPort=>8000,Listen=>1); print "up\n"; $c=$s->accept;
		while(<$c>){last if /^\r$/; $h.=$_} print $c "HTTP/1.0 200 OK\r\n\r\n$h"'`)
	listener.until("up")
	seen := getWith(t, "/", http.Header{
		"E2b-Sandbox-Id": {b.ID}, "E2b-Sandbox-Port": {"8000"}, "X-Access-Token": {made.EnvdAccessToken}, "X-Api-Key": {admin.key}, "X-Own": {"passed"},
	})
	contains(t, seen, "X-Own: passed")
	equal(t, strings.Contains(seen, made.EnvdAccessToken) || strings.Contains(seen, admin.key), false)
}

func TestARunsKeyNeitherNamesASnapshotNorShedsItsNetworkSettings(t *testing.T) {
	s := server(t)
	service := newUpstream(t, nil)
	policy := service.policy() + "standing: [{type: http, host: api.test, methods: [GET], paths: [/]}]\n"
	run := e2bUser{t, must(s.Admin.CreateRun(ctx, client.RunRequest{Policy: putPolicy(t, s, policy)}))(t).Key}
	b, _ := run.create(`{"allow_internet_access": false}`)
	run.post("/sandboxes/"+b.ID+"/snapshots", `{"name": "base"}`, http.StatusForbidden)
	snapshot := run.post("/sandboxes/"+b.ID+"/snapshots", "", http.StatusCreated).SnapshotID
	run.post("/sandboxes", `{"templateID": "`+snapshot+`", "network": {"denyOut": ["192.0.2.1"]}}`, http.StatusForbidden)
	copied, _ := run.create(`{"templateID": "` + snapshot + `"}`)
	copied.try("", "curl -s http://api.test/")
	equal(t, service.received(), "")
	uncut, _ := run.create("{}")
	uncut.run("", "curl -s http://api.test/")
	equal(t, service.received(), "GET api.test/")
}

func TestAVolumeIsMountedNeitherThroughALinkNorInARunWithLabels(t *testing.T) {
	s := server(t)
	admin, volume := e2bUser{t, s.AdminKey}, uniqueName()
	admin.post("/volumes", `{"name": "`+volume+`"}`, http.StatusCreated)
	b := defaultBox(t)
	b.run("", "ln -s /srv /work/link")
	snapshot := admin.post("/sandboxes/"+b.ID+"/snapshots", `{"memory": false}`, http.StatusCreated).SnapshotID
	mounting := func(template, at string) string {
		return fmt.Sprintf(`{"templateID": %q, "volumeMounts": [{"name": %q, "path": %q}]}`, template, volume, at)
	}
	cause := `"/work/link" a link`
	if onVM() {
		cause = "/work/link/v: the sandbox has a link on that path"
	}
	contains(t, admin.post("/sandboxes", mounting(snapshot, "/work/link/v"), http.StatusServiceUnavailable).Message, cause)
	mounted, _ := admin.create(mounting(snapshot, "/work/v"))
	mounted.run("", "touch /work/v/a")

	labelled := putPolicy(t, s, "scope: [{type: fs, mount: /srv, mode: read, labels: [private]}]")
	agent := must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: uniqueName(), Role: "agent", Policies: []string{labelled}}))(t)
	contains(t, e2bUser{t, agent.Key}.post("/sandboxes", mounting("base", "/work/v"), http.StatusForbidden).Message, "labels")
}

func TestAnIdempotencyKeyIsItsCallersOwn(t *testing.T) {
	s := server(t)
	agent := must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: uniqueName(), Role: "agent", Policies: []string{"default"}}))(t)
	create := func(key string) string {
		request := must(http.NewRequest(http.MethodPost, s.URL+"/sandboxes", nil))(t)
		request.Header = http.Header{"X-Api-Key": {key}, "Idempotency-Key": {agent.ID}}
		response := must(http.DefaultClient.Do(request))(t)
		defer response.Body.Close()
		var made e2bAnswer
		ok(t, json.NewDecoder(response.Body).Decode(&made))
		t.Cleanup(func() { _ = s.Admin.DeleteSandbox(ctx, made.SandboxID) })
		return made.SandboxID
	}
	first := create(agent.Key)
	contains(t, first, "sbx")
	equal(t, create(agent.Key), first)
	equal(t, create(s.AdminKey) == first, false)
}
