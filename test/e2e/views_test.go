//go:build linux

package e2e_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func TestC4AStepSeesOnlyWhatItWasGranted(t *testing.T) {
	b := newBox(t, anyFiles)
	b.run(b.open(client.Write("/"), client.Root()), `
		for dir in /work/a /work/b /home/user /root /tmp /mnt /srv; do mkdir -p $dir; echo $dir >$dir/data; chown -R user $dir; done; chmod 1777 /tmp`)
	equal(t, b.run(b.open(), "find /work /home /root /tmp /mnt /srv -type f; head -c4 /etc/passwd; touch /tmp/mine ~/mine; echo >/dev/null"), "root")

	step := b.open(client.Read("/work/a"), client.Write("/tmp/out/deep"), client.Write("/srv/data"))
	equal(t, b.run(step, "cat /work/a/data; ls /work /srv; echo new >/srv/data; echo out >/tmp/out/deep/file"), "/work/a\n/srv:\ndata\n\n/work:\na")
	for _, name := range []string{"/work/a/data", "/work/a/new", "/work/new", "/srv/new", "/etc/new", "/usr/new", "/new"} {
		b.fails(step, "echo x >"+name, name)
	}
	equal(t, b.run(b.open(client.Read("/")), "cat /srv/data /tmp/out/deep/file; ls /tmp"), "new\nout\ndata\nout")
}

func TestC4ForbidIsCarvedOutOfAGrant(t *testing.T) {
	b := newBox(t, anyFiles+`forbid: [{type: fs, mount: /work/a/secret}, {type: fs, mount: /work/fixed, mode: write}, {type: fs, mount: /bin/tac}]`)
	step := b.open(client.Write("/work"), client.Root())
	b.run(step, "touch /work/a/other; ls /work/fixed")
	for _, script := range []string{"touch /work/a/secret/x", "touch /work/fixed/x", "rmdir /work/a/secret", "mv /work/a /work/b", "mv /work/fixed /work/c"} {
		b.fails(step, script, "/work/")
	}
	equal(t, b.run(step, "wc -c </usr/bin/tac"), "0")
}

func TestC4APlantedLinkDoesNotRedirectALaterGrant(t *testing.T) {
	b := newBox(t, anyFiles)
	b.run(b.open(client.Write("/work")), "ln -s /srv /work/out")
	for _, mount := range []string{"/work/out", "/work/out/below"} {
		_, err := b.OpenStep(ctx, b.ID, client.StepRequest{Step: "s", Capabilities: []client.Capability{client.Write(mount)}})
		contains(t, fmt.Sprint(err), "/work/out is a symbolic link")
	}
	contains(t, b.kinds(), "step.granted step.closed step.granted step.closed")
}

func TestC4DotDotDoesNotLeaveAGrantAfterARename(t *testing.T) {
	b := newBox(t, anyFiles)
	b.run(b.open(client.Write("/srv")), "echo private >/srv/data")
	inner := b.talk(b.open(client.Write("/work/out")), "mkdir /work/out/sub; cd /work/out/sub; "+repl)
	equal(t, inner.ask("ls .."), "sub")
	b.run(b.open(client.Write("/work")), "mv /work/out/sub /work/moved")
	contains(t, inner.ask("cat ../../srv/data"), "No such file")
}

func TestC2APassedDirectoryDiesWithItsStep(t *testing.T) {
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		t.Skip("passing a descriptor takes /usr/bin/python3")
	}
	b := newBox(t, anyFiles)
	receiver := b.talk("", `python3 -uc '
import os, socket, sys
s = socket.socket(socket.AF_UNIX); s.bind("\0pass"); s.listen(); print("ready")
dir = socket.recv_fds(s.accept()[0], 1, 2)[1][0]
for line in sys.stdin:
    try: eval(line); print("done")
    except OSError as e: print(e.strerror)'`)
	receiver.line()
	step := b.open(client.Write("/srv"))
	b.run(step, `touch /srv/data; python3 -c '
import os, socket
fds = [os.open("/srv", os.O_RDONLY)]
try: fds.append(os.open("/proc/self/ns/mnt", os.O_PATH))
except OSError: pass
s = socket.socket(socket.AF_UNIX); s.connect("\0pass"); socket.send_fds(s, [b"x"], fds)'`)
	const read = `os.open("data", os.O_RDONLY, dir_fd=dir)`
	equal(t, receiver.ask(read), "done")
	b.close(step)
	eventually(t, "the directory is dead", func() bool { return receiver.ask(read) != "done" })
	equal(t, receiver.ask(`os.mkdir("late", dir_fd=dir)`), "Read-only file system")
	equal(t, receiver.ask(`os.chmod("data", 0, dir_fd=dir)`) == "done", false)
}

// localRun is a writ run of the script repl, with a directory of the machine at /work.
type localRun struct {
	t      *testing.T
	input  *os.File
	output *bufio.Reader
}

func runOnMount(t *testing.T, dir, policy string) localRun {
	t.Helper()
	policyFile := filepath.Join(t.TempDir(), "policy.yaml")
	ok(t, os.WriteFile(policyFile, []byte(policy), 0o600))
	command := exec.Command(filepath.Join(testbed.Binaries(t), "writ"), "run", "--substrate", testbed.Substrate, "--memory", "256M", "--policy", policyFile, "--mount", dir+":/work:rw", "--", "bash", "-c", repl)
	command.Env, command.Stderr = append(os.Environ(), "XDG_STATE_HOME="+filepath.Join(dir, "state")), os.Stderr
	reader, input, err := os.Pipe()
	ok(t, err)
	defer reader.Close()
	command.Stdin = reader
	output := must(command.StdoutPipe())(t)
	ok(t, command.Start())
	t.Cleanup(func() { input.Close(); ok(t, command.Wait()) })
	return localRun{t, input, bufio.NewReader(output)}
}

func (r localRun) ask(command string) string {
	r.t.Helper()
	fmt.Fprintln(r.input, command)
	return strings.TrimSpace(must(r.output.ReadString('\n'))(r.t))
}

func TestAForbiddenFileStaysSoWhenTheMachineReplacesIt(t *testing.T) {
	dir := t.TempDir()
	save := func(name, content string) {
		ok(t, os.WriteFile(dir+"/saving", []byte(content), 0o644))
		ok(t, os.Rename(dir+"/saving", dir+"/"+name))
	}
	save(".env", "first")
	run := runOnMount(t, dir, "forbid: [{type: fs, mount: /work/.env}]")
	contains(t, run.ask("cat /work/.env"), "Permission denied")
	save(".env", "second")
	save("plain", "edited")
	contains(t, run.ask("cat /work/plain /work/.env"), "editedcat: /work/.env: Permission denied")
	ok(t, os.Remove(dir+"/.env"))
	run.ask("cat /work/.env")
	save(".env", "third")
	contains(t, run.ask("cat /work/.env"), "Permission denied")
}

func TestAMountShowsNoneOfWritsStateAndTakesNoSetuidFile(t *testing.T) {
	dir := t.TempDir()
	run := runOnMount(t, dir, "{}")
	equal(t, run.ask("ls -A /work/state/writ"), "")
	equal(t, len(must(os.ReadDir(dir+"/state/writ"))(t)) > 0, true)
	equal(t, run.ask(`cd /work; cp /bin/true changed; chmod 6755 changed; perl -e 'sysopen(F, "created", 65, 06755) or die'`), "")
	for _, name := range []string{"changed", "created"} {
		equal(t, must(os.Stat(filepath.Join(dir, name)))(t).Mode(), 0o755)
	}
}
