//go:build linux

package e2e_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
	"github.com/writ-sandbox/writ/internal/testbed/images"
)

func smallImage(t *testing.T, config v1.Config, more ...[]byte) v1.Image {
	t.Helper()
	programs := must(images.Programs("sh", "bash", "cat", "env", "id", "ls", "mkdir", "mv", "rm", "sleep", "stat"))(t)
	return must(images.New(config, append([][]byte{programs}, more...)...))(t)
}

func uploadImage(t *testing.T, c *client.Client, image v1.Image) string {
	t.Helper()
	var saved bytes.Buffer
	ok(t, tarball.Write(name.MustParseReference("test.invalid/image"), image, &saved))
	return must(c.UploadBuildFiles(ctx, &saved))(t).ID
}

func tryBuild(c *client.Client, template string, r client.Recipe) (log string, err error) {
	r.Version = 1
	build, err := c.StartBuild(ctx, template, r)
	if err == nil {
		_, err = c.AwaitBuild(ctx, build.ID, func(line string) { log += line + "\n" })
	}
	return log, err
}

func build(t *testing.T, c *client.Client, r client.Recipe) (template, log string) {
	t.Helper()
	template = uniqueName()
	log, err := tryBuild(c, template, r)
	if err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	return template, log
}

func TestAnImageKeepsItsFilesAndDefaultsThroughAMove(t *testing.T) {
	s := ownServer(t)
	owned := images.File("opt/app/owned", "mine")
	owned.Uid, owned.Gid, owned.Mode, owned.PAXRecords = 1234, 2345, 0o600, map[string]string{"SCHILY.xattr.user.origin": "image"}
	first := []images.Entry{
		owned, images.Link(tar.TypeLink, "opt/app/again", "opt/app/owned"), images.File("opt/gone", ""), images.File("opt/old/file", ""),
		images.File("etc/passwd", "app:x:1234:2345::/home/app:/bin/sh\nother:x:7:7::/:/bin/sh\n"), images.File("etc/group", "extra:x:77:app\n"),
		images.Link(tar.TypeSymlink, "etc/resolv.conf", "/nowhere"), images.File("etc/ssl/certs/ca-certificates.crt", "the image's own"),
	}
	for i := range 1000 {
		first = append(first, images.File(fmt.Sprintf("opt/many/%d-%s", i, strings.Repeat("n", i/4)), ""))
	}
	second := images.Layer(images.File("opt/.wh.gone", ""), images.File("opt/old/new", ""), images.File("opt/old/.wh..wh..opq", ""))
	image := smallImage(t, v1.Config{User: "app", WorkingDir: "/opt/app", Env: []string{"FROM=image", "PATH=/usr/bin"}}, images.Layer(first...), second)
	template, _ := build(t, s.Admin, client.Recipe{Archive: uploadImage(t, s.Admin, image)})

	b := newBoxOn(t, s, client.SandboxRequest{Template: template})
	check := func(b *box) {
		t.Helper()
		equal(t, b.run("", `echo $(id -u) $(id -G) $PWD $FROM $PATH $(cat owned) $(stat -c %u:%g:%a again) $(ls /opt /opt/old); set /opt/many/*; echo $#`),
			"1234 2345 77 /opt/app image /.writ/bin:/usr/bin mine 1234:2345:600 /opt: app many old /opt/old: new\n1000")
	}
	check(b)
	contains(t, b.run("", "cat /etc/resolv.conf"), "nameserver")
	contains(t, b.run("", "cat /etc/hosts"), "localhost")
	contains(t, b.run("", "cat $SSL_CERT_FILE"), "the image's own\n-----BEGIN CERTIFICATE")
	equal(t, b.run("", "sudo id -u"), "0")
	equal(t, must(s.Admin.Exec(ctx, b.ID, client.ExecRequest{Argv: []string{"id", "-u"}, User: "other"}))(t).Stdout, "7\n")
	equal(t, b.run(b.open(client.Write("/work/out")), "echo >/work/out/file && echo >~/file && id -u"), "1234")
	refused(t, errorOf(s.Admin.Exec(ctx, b.ID, client.ExecRequest{Argv: []string{"id"}, User: "other", Step: client.StepChoice{ID: b.open()}})), "permission_denied")

	b.run("", "echo kept >/tmp/file")
	ok(t, s.Admin.DeleteTemplate(ctx, template))
	joinWorker(t, s, "second")
	b.move("second")
	check(b)
	fork := b.fork()
	check(fork)
	fork.pause()
	must(s.Admin.Resume(ctx, fork.ID, client.Resumption{FromFiles: true}))(t)
	check(fork)
	equal(t, fork.run("", "cat /tmp/file"), "kept")
}

func TestAnImageNeitherRedirectsAMountNorBlowsUpAVariable(t *testing.T) {
	s := server(t)
	link := images.Layer(images.Link(tar.TypeSymlink, "work/data", "/opt"))
	template, _ := build(t, s.Admin, client.Recipe{Archive: uploadImage(t, s.Admin, smallImage(t, v1.Config{}, link))})
	admin := e2bUser{t, s.AdminKey}
	admin.post("/volumes", `{"name": "`+template+`"}`, http.StatusCreated)
	const mounting = `{"templateID": %q, "volumeMounts": [{"name": %[1]q, "path": %q}]}`
	contains(t, admin.post("/sandboxes", fmt.Sprintf(mounting, template, "/work/data/v"), http.StatusServiceUnavailable).Message, "has a link")
	admin.create(fmt.Sprintf(mounting, template, "/work/other/v"))

	_, err := tryBuild(s.Admin, template, client.Recipe{Template: template, Steps: []client.BuildStep{
		{Env: map[string]string{"A": strings.Repeat("a", 10_000)}}, {Env: map[string]string{"B": strings.Repeat("$A", 1000)}},
	}})
	contains(t, fmt.Sprint(err), "expand to more than")
}

func TestAnImagesAccountsGiveNoRoot(t *testing.T) {
	s := server(t)
	accounts := images.Layer(images.File("etc/passwd", "user:x:0:0::/:/bin/sh\ntoor:x:0:0::/:/bin/sh\nwrap:x:4294967295:0::/:/bin/sh\n"))
	template, _ := build(t, s.Admin, client.Recipe{Archive: uploadImage(t, s.Admin, smallImage(t, v1.Config{User: "toor"}, accounts))})
	b := newBoxOn(t, s, client.SandboxRequest{Template: template})
	equal(t, b.run("", "id -u"), "0")
	step := b.open()
	for user, runs := range map[string]bool{"": true, "user": true, "toor": false, "0": false, "wrap": false} {
		result, err := s.Admin.Exec(ctx, b.ID, client.ExecRequest{Argv: []string{"id", "-u"}, User: user, Step: client.StepChoice{ID: step}})
		if runs != (err == nil) || (err == nil && result.Stdout != "1000\n") {
			t.Errorf("as %q: %q, %v", user, result.Stdout, err)
		}
	}
}

func TestBuildsCacheTheirStepsAndStartWarm(t *testing.T) {
	s := server(t)
	files := must(s.Admin.UploadBuildFiles(ctx, bytes.NewReader(images.Layer(images.File("src/a", "copied"), images.File("src/sub/b", "")))))(t).ID
	r := client.Recipe{
		Archive: uploadImage(t, s.Admin, smallImage(t, v1.Config{}, images.Layer(images.File("opt/tree/old", uniqueName()), images.File("opt/gone", "")))),
		Steps: []client.BuildStep{
			{Env: map[string]string{"PATH": "/app:$PATH", "WORD": "hello"}},
			{Workdir: "/app"},
			{Copy: "src", To: ".", Files: files, User: "user", Mode: "640"},
			{Run: "echo saying $WORD; rm -r /opt/tree /opt/gone; mkdir -p /opt/tree /opt/was; cat /etc/hostname >/opt/was/id"},
			{Run: "mv /opt/was /opt/is"},
			{User: "user"},
		},
		Start: "cat /etc/hostname >/tmp/started; exec sleep 1000", Ready: "test -s /tmp/started",
	}
	template, log := build(t, s.Admin, r)
	contains(t, log, "\nsaying hello\n")
	one, two := newBoxOn(t, s, client.SandboxRequest{Template: template}), newBoxOn(t, s, client.SandboxRequest{Template: template})
	equal(t, one.run("", "echo $PWD $WORD $(cat a) $(stat -c %U:%a sub/b) $(ls /opt /opt/tree /opt/is)"), "/app hello copied user:640 /opt: is tree /opt/is: id /opt/tree:")
	equal(t, one.run("", "cat /tmp/started"), two.run("", "cat /tmp/started"))
	contains(t, two.run("", "cat /proc/[0-9]*/comm"), "sleep")

	const held = "[{type: root}, {type: fs, mount: /, mode: write}, {type: http, host: api.test, methods: [GET], paths: [/]}]"
	secret := must(s.Admin.PutSecret(ctx, uniqueName(), "value"))(t).Name
	other := newBoxOn(t, s, client.SandboxRequest{Template: template, Policy: putPolicy(t, s, "{version: 1, scope: "+held+", standing: "+held+
		", upstreams: {api.test: {credential: {secret: "+secret+", header: Key, placeholder: API_KEY}}}}")})
	equal(t, other.run("", `test -n "$API_KEY" && cat /tmp/started`), one.run("", "cat /tmp/started"))

	// Memory does not fit other limits, so the start command runs anew.
	cold := newBoxOn(t, s, client.SandboxRequest{Template: template, Limits: client.Limits{MemoryMB: 256}})
	contains(t, cold.run("", "cat /tmp/started"), cold.ID)

	r.Start, r.Ready, r.Steps = "", "", append(r.Steps, client.BuildStep{Run: "id -u >/tmp/last"})
	longer, log := build(t, s.Admin, r)
	equal(t, strings.Count(log, "\ncached\n"), 4)
	equal(t, newBoxOn(t, s, client.SandboxRequest{Template: longer}).run("", "cat /tmp/last /opt/is/id"), "1000\n"+one.run("", "cat /opt/is/id"))

	r.Steps[3].Force = true
	r.Steps = append(r.Steps[:4], client.BuildStep{Run: "exit 3"})
	log, err := tryBuild(s.Admin, longer, r)
	contains(t, log, "\nsaying hello\n")
	contains(t, fmt.Sprint(err), "exit status 3")
	equal(t, newBoxOn(t, s, client.SandboxRequest{Template: longer}).run("", "cat /tmp/last"), "1000")
}

func TestABuildIsHeldToItsPolicy(t *testing.T) {
	s := server(t)
	template, log := build(t, s.Admin, client.Recipe{
		Template: "base", Steps: []client.BuildStep{{Run: status("http://denied.invalid/x") + " >/opt/status"}, {Env: map[string]string{"A": "b"}}},
	})
	contains(t, log, "denied: GET denied.invalid/x")
	equal(t, newBoxOn(t, s, client.SandboxRequest{Template: template}).run("", "echo $A $(cat /opt/status)"), "b 403")

	_, err := tryBuild(s.Admin, template, client.Recipe{Template: "base", Policy: putPolicy(t, s, "version: 1"), Steps: []client.BuildStep{{Run: "true"}}})
	contains(t, fmt.Sprint(err), "must have root")
	_, err = tryBuild(s.Admin, template, client.Recipe{Template: "base", Start: "exit 4", Ready: "false"})
	contains(t, fmt.Sprint(err), "exit status 4")

	const held = "[{type: root}, {type: fs, mount: /, mode: write, labels: [private]}]"
	labelled, _ := build(t, s.Admin, client.Recipe{
		Archive: uploadImage(t, s.Admin, smallImage(t, v1.Config{})), Steps: []client.BuildStep{{Run: "echo >/secret"}},
		Policy: putPolicy(t, s, "{version: 1, scope: "+held+", standing: [{type: root}, {type: fs, mount: /, mode: write}]}"),
	})
	user := newBoxOn(t, s, client.SandboxRequest{Template: labelled})
	equal(t, fmt.Sprint(must(s.Admin.Run(ctx, user.state().Run))(t).Labels), "[private]")
}

func TestOnlyTheOperatorLendsAPullTheServersReach(t *testing.T) {
	var requests, layers atomic.Int64
	served := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	private := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			layers.Add(1)
		}
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		served.ServeHTTP(w, r)
	}))
	defer private.Close()
	reference := private.Listener.Addr().String() + "/team/image:1"
	ok(t, remote.Write(must(name.ParseReference(reference))(t), smallImage(t, v1.Config{}), remote.WithAuth(&authn.Basic{Username: "me", Password: "secret"})))
	docker := t.TempDir()
	ok(t, os.WriteFile(docker+"/config.json", []byte(`{"credsStore": "test"}`), 0o600))
	ok(t, os.WriteFile(docker+"/docker-credential-test", []byte("#!/bin/sh\necho '{\"Username\": \"me\", \"Secret\": \"secret\"}'\n"), 0o700))
	t.Setenv("DOCKER_CONFIG", docker)
	t.Setenv("PATH", docker+":"+os.Getenv("PATH"))
	s := ownServer(t)

	template, log := build(t, s.Admin, client.Recipe{Image: reference})
	contains(t, log, "layer 1 of 1")
	fetched := layers.Load()
	build(t, s.Admin, client.Recipe{Image: reference})
	equal(t, layers.Load(), fetched)

	other := s.Admin.WithKey(must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: "other", Tenant: "other", Role: "admin"}))(t).Key)
	before := requests.Load()
	_, err := tryBuild(other, "theirs", client.Recipe{Image: reference})
	contains(t, fmt.Sprint(err), "private address")
	equal(t, requests.Load(), before)
	refused(t, errorOf(other.CreateSandbox(ctx, client.SandboxRequest{Template: template})), "not_found")

	agent := s.Admin.WithKey(must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: "agent", Role: "agent"}))(t).Key)
	refused(t, errorOf(tryBuild(agent, "theirs", client.Recipe{Template: "base"})), "not_permitted")
	refused(t, errorOf(agent.UploadBuildFiles(ctx, strings.NewReader(""))), "not_permitted")
	refused(t, agent.DeleteTemplate(ctx, template), "not_permitted")
	newBoxAs(t, s, agent, client.SandboxRequest{Template: template})
}

func TestTheCommandLineTakesLayoutsAndRecipes(t *testing.T) {
	s, dir := server(t), t.TempDir()
	writ := func(args ...string) string {
		t.Helper()
		command := exec.Command(filepath.Join(testbed.Binaries(t), "writ"), args...)
		command.Dir, command.Env = dir, append(os.Environ(), "XDG_STATE_HOME="+dir+"/state", "WRIT_URL="+s.URL, "WRIT_KEY="+s.AdminKey)
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return string(output)
	}
	ok(t, must(ocilayout.Write(dir+"/layout", empty.Index))(t).AppendImage(smallImage(t, v1.Config{Env: []string{"FROM=layout"}})))
	contains(t, writ("run", "--image", "./layout", "--", "env"), "layer 1 of 1")
	ok(t, os.Mkdir(dir+"/out", 0o755))
	equal(t, strings.Contains(writ("run", "--image", "./layout", "--mount", "out:/work:rw", "--", "sh", "-c", "echo $FROM >/work/file"), "layer"), false)
	equal(t, string(must(os.ReadFile(dir+"/out/file"))(t)), "layout\n")

	// The agent follows none of an image's links into a mount, where it would be held to no step's rules.
	links := images.Layer(images.Link(tar.TypeSymlink, "etc/profile.d", "/work"), images.Link(tar.TypeSymlink, "usr/bin/env", "/work/file"),
		images.Link(tar.TypeSymlink, "etc/ssl/certs/ca-certificates.crt", "/work/file"))
	ok(t, tarball.WriteToFile(dir+"/links.tar", name.MustParseReference("test.invalid/image"), smallImage(t, v1.Config{}, links)))
	seen := writ("run", "--image", "./links.tar", "--mount", "out:/work:rw", "--", "sh", "-c", "cat $SSL_CERT_FILE /.writ/elevate/env; ls /work")
	if strings.Contains(seen, "layout\n") || strings.Contains(seen, "writ.sh") {
		t.Errorf("the agent has read or written the mount: %.100s", seen)
	}

	imported, built := uniqueName(), uniqueName()
	writ("template", "import", imported, "./layout")
	ok(t, os.WriteFile(dir+"/recipe.yaml", []byte("version: 1\ntemplate: "+imported+"\nsteps:\n  - {copy: out/file, to: /opt/}\n"), 0o600))
	writ("template", "build", built+":v1", "recipe.yaml")
	contains(t, writ("template", "list"), built)
	equal(t, newBoxOn(t, s, client.SandboxRequest{Template: built + ":v1"}).run("", "cat /opt/file"), "layout")
}
