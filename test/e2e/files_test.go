//go:build linux

package e2e_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

func put(files client.Files, path, content string) error {
	return errorOf(files.Write(ctx, path, strings.NewReader(content), 0))
}

func get(files client.Files, path string) (string, error) {
	body, err := files.Read(ctx, path)
	if err != nil {
		return "", err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	return string(content), err
}

// filesContaining uses grep, which passes over the holes in a virtual machine's disk.
func filesContaining(t *testing.T, dir, text string) (names []string) {
	t.Helper()
	search := exec.Command("grep", "-rlZF", "-D", "skip", "-e", text, dir)
	found, err := search.Output()
	if search.ProcessState.ExitCode() != 1 {
		ok(t, err)
	}
	for name := range strings.FieldsFuncSeq(string(found), func(r rune) bool { return r == 0 }) {
		names = append(names, filepath.Base(name))
	}
	return names
}

func TestTheFileAPI(t *testing.T) {
	b := defaultBox(t)
	files := b.Files(b.ID, "")
	const odd = "/work/new dir/a&b=%41?#é.txt"
	info := must(files.Write(ctx, odd, strings.NewReader("one"), 0o750))(t)
	equal(t, fmt.Sprintf("%s %s %d %o %d", info.Path, info.Type, info.Size, info.Mode, info.UID), odd+" file 3 750 1000")
	ok(t, put(files, odd, "two"))
	equal(t, must(files.Stat(ctx, odd))(t).Mode, 0o750)
	equal(t, b.run("", "cat /work/new*/*; ln -s /work/moved /work/link; mkfifo /work/pipe"), "two")

	must(files.Move(ctx, odd, "/work/moved"))(t)
	equal(t, must(get(files, "/work/link"))(t), "two")
	ok(t, put(files, "empty", ""))
	equal(t, must(get(files, "/home/user/empty"))(t), "")
	must(files.MakeDirectory(ctx, "/work/new dir/a/b"))(t)
	var listed []string
	for _, item := range must(files.List(ctx, "/work"))(t).Items {
		listed = append(listed, item.Path+" "+item.Type+" "+item.Link)
	}
	equal(t, strings.Join(listed, ","), "/work/link symlink /work/moved,/work/moved file ,/work/new dir directory ,/work/pipe other ")

	refused(t, errorOf(get(files, odd)), "not_found")
	refused(t, errorOf(get(files, "/work/pipe")), "invalid_request")
	refused(t, errorOf(get(files, "/work")), "invalid_request")
	refused(t, put(files, "/etc/new", "x"), "permission_denied")
	ok(t, put(files.As("root"), "/etc/new", "x"))
	refused(t, files.Remove(ctx, "/work/new dir", false), "conflict")
	ok(t, files.Remove(ctx, "/work/new dir", true))
	ok(t, files.Remove(ctx, "/work/link", false))
	equal(t, b.run("", "ls -A /work"), "moved\npipe")
}

func TestC4TheFileAPIObeysTheStepAndRecordsDenials(t *testing.T) {
	b := newBox(t, anyFiles+"forbid: [{type: fs, mount: /work/out/secret}]")
	b.run(b.open(client.Write("/srv"), client.Write("/work")), `
		echo private >/srv/data; mkdir /work/in; echo shown >/work/in/data
		ln -s /srv/data /work/out/file; ln -s ../../srv /work/out/dir; ln -s /etc/new /work/out/dangling; ln -s /proc/1/mem /work/out/memory`)
	step := b.open(client.Write("/work/out"), client.Read("/work/in"), client.Root())
	files := b.Files(b.ID, step)
	equal(t, must(get(files, "/work/in/data"))(t), "shown\n")
	ok(t, put(files, "/work/out/new", "x"))

	attempts := []struct {
		err      error
		recorded string
	}{
		{errorOf(get(files, "/srv/data")), "read /srv/data not_granted"},
		{errorOf(get(files, "/srv/absent")), "read /srv/absent not_granted"},
		{errorOf(get(files, "/work/out/file")), "read /srv/data not_granted"},
		{errorOf(get(files, "/work/out/../../srv/data")), "read /srv/data not_granted"},
		{errorOf(get(files, "/work/out/memory")), "read /proc/1/mem forbidden"},
		{errorOf(files.List(ctx, "/work/out/secret")), "read /work/out/secret forbidden"},
		{put(files, "/work/out/dir/new", "x"), "write /srv/new not_granted"},
		{put(files, "/work/out/dangling", "x"), "write /etc/new not_granted"},
		{put(files, "/work/in/data", "x"), "write /work/in/data not_granted"},
		{errorOf(files.Move(ctx, "/work/out/new", "/work/in/new")), "write /work/in/new not_granted"},
		{files.Remove(ctx, "/work/in", true), "write /work/in not_granted"},
	}
	denials := b.entries(ledger.Denial)
	equal(t, len(denials), len(attempts))
	for i, attempt := range attempts {
		refused(t, attempt.err, "file_denied")
		equal(t, denials[i].Step+" "+denials[i].Method+" "+denials[i].Path+" "+denials[i].Code, step+" "+attempt.recorded)
	}
	refused(t, errorOf(get(b.Files(b.ID, ""), "/work/out/new")), "file_denied")
	b.close(step)
	refused(t, errorOf(get(files, "/work/out/new")), "step_ended")
}

func TestALargeFileIsStreamedBothWays(t *testing.T) {
	const size = 200 << 20
	s := ownServer(t)
	b := newBoxOn(t, s, client.SandboxRequest{Limits: client.Limits{MemoryMB: smallMB()}})
	files, sent, received := b.Files(b.ID, ""), sha256.New(), sha256.New()
	equal(t, must(files.Write(ctx, "/work/large", io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent), 0))(t).Size, size)
	body := must(files.Read(ctx, "/work/large"))(t)
	defer body.Close()
	must(io.Copy(received, body))(t)
	equal(t, string(received.Sum(nil)), string(sent.Sum(nil)))

	var peakKiB int
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID())))(t)), "VmHWM:")
	must(fmt.Sscan(rest, &peakKiB))(t)
	equal(t, peakKiB<<10 < size, true)
}

func TestABrokenUploadLeavesTheOldFile(t *testing.T) {
	b := defaultBox(t)
	ok(t, put(b.Files(b.ID, ""), "/work/file", "old"))
	for _, step := range []string{"", b.open(client.Write("/work/file"))} {
		files := b.Files(b.ID, step)
		broken := io.MultiReader(strings.NewReader(strings.Repeat("x", 8<<20)), iotest.ErrReader(errors.New("broke")))
		contains(t, fmt.Sprint(errorOf(files.Write(ctx, "/work/file", broken, 0))), "broke")
		eventually(t, "nothing of the upload is left", func() bool { return b.run("", "ls -A /work") == "file" })
		equal(t, must(get(files, "/work/file"))(t), "old")
		ok(t, put(files, "/work/file", "old"))
	}
}

func TestAWatchReportsChangesUntilItsStepEnds(t *testing.T) {
	b := newBox(t, anyFiles)
	writer, reader := b.open(client.Write("/work")), b.open(client.Read("/work"))
	refused(t, errorOf(b.Files(b.ID, reader).Watch(ctx, "/srv/data", false)), "file_denied")
	watch := must(b.Files(b.ID, reader).Watch(ctx, "/work", true))(t)
	defer watch.Close()
	expect := func(want string) {
		t.Helper()
		for event := must(watch.Next())(t); event.Type+" "+event.Path != want; {
			event = must(watch.Next())(t)
		}
	}
	expect("ready /work")
	b.run(writer, "mkdir -p /work/a/b; touch /work/a/b/file")
	expect("create /work/a/b/file")
	b.run(writer, "echo x >>/work/a/b/file; mv /work/a/b/file /work/moved; rm /work/moved")
	for _, want := range []string{"write /work/a/b/file", "rename /work/a/b/file", "create /work/moved", "remove /work/moved"} {
		expect(want)
	}
	b.close(reader)
	refused(t, errorOf(watch.Next()), "step_ended")
}
