package blobs_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/writ-sandbox/writ/internal/control/blobs"
	"github.com/writ-sandbox/writ/internal/testbed/services"
)

// large is more than a bucket takes in one request.
const large = 16<<20 + 1

type shelf struct {
	blobs.Store
	t *testing.T
}

func onBoth(t *testing.T, test func(*testing.T, shelf)) {
	for name, place := range map[string]func(testing.TB) string{"directory": testing.TB.TempDir, "s3": services.Bucket} {
		t.Run(name, func(t *testing.T) {
			store, err := blobs.Open(t.Context(), place(t))
			ok(t, err)
			test(t, shelf{store, t})
		})
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

func (s shelf) put(snapshot, part string, content []byte) {
	s.t.Helper()
	ok(s.t, s.Put(s.t.Context(), snapshot, part, int64(len(content)), bytes.NewReader(content)))
}

func (s shelf) holds(snapshot, part string, want []byte) {
	s.t.Helper()
	content, err := s.Open(s.t.Context(), snapshot, part)
	ok(s.t, err)
	defer content.Close()
	if got, err := io.ReadAll(content); err != nil || !bytes.Equal(got, want) {
		s.t.Fatalf("%s/%s has other content, of %d bytes for %d: %v", snapshot, part, len(got), len(want), err)
	}
}

func (s shelf) lacks(snapshot, part string) {
	s.t.Helper()
	if _, err := s.Open(s.t.Context(), snapshot, part); !errors.Is(err, fs.ErrNotExist) {
		s.t.Fatalf("opening %s/%s gave %v", snapshot, part, err)
	}
}

func TestAPartReadsBackAsItWasLastPut(t *testing.T) {
	onBoth(t, func(_ *testing.T, s shelf) {
		s.lacks("snap", "part")
		for _, size := range []int{0, large, large - 1, 1} {
			s.put("snap", "part", noise(size))
			s.holds("snap", "part", noise(size))
		}
	})
}

func TestAFailedPutChangesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, s shelf) {
		s.put("snap", "part", []byte("old"))
		for _, size := range []int{10, large} {
			content := noise(size + 1)
			for name, source := range map[string]io.Reader{
				"short": bytes.NewReader(content[:size-1]), "long": bytes.NewReader(content),
				"failing at its end": iotest.DataErrReader(io.MultiReader(bytes.NewReader(content[:size]), iotest.ErrReader(io.ErrClosedPipe))),
			} {
				if s.Put(t.Context(), "snap", "part", int64(size), source) == nil {
					t.Errorf("%s content was taken for %d bytes", name, size)
				}
				s.holds("snap", "part", []byte("old"))
			}
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if err := s.Put(ended, "snap", "new", 1, strings.NewReader("x")); !errors.Is(err, context.Canceled) {
			t.Errorf("a caller that had left got %v", err)
		}
		s.lacks("snap", "new")
	})
}

func TestRemovingASnapshotLeavesOneWithALongerName(t *testing.T) {
	onBoth(t, func(t *testing.T, s shelf) {
		s.put("snap", "a", noise(1))
		s.put("snap", "b", noise(2))
		s.put("snap2", "a", noise(3))
		for range 2 {
			ok(t, s.Remove(t.Context(), "snap"))
			s.lacks("snap", "a")
			s.lacks("snap", "b")
			s.holds("snap2", "a", noise(3))
		}
	})
}

func TestANameCannotReachAnotherSnapshot(t *testing.T) {
	onBoth(t, func(t *testing.T, s shelf) {
		s.put("snap", "part", noise(1))
		for _, name := range []string{"", ".", "other/../snap", "../snap/part", strings.Repeat("a", 129)} {
			_, asSnapshot := s.Open(t.Context(), name, "part")
			_, asPart := s.Open(t.Context(), "other", name)
			for _, err := range []error{asSnapshot, asPart, s.Put(t.Context(), "other", name, 0, strings.NewReader("")), s.Remove(t.Context(), name)} {
				if err == nil || !strings.Contains(err.Error(), "cannot name") {
					t.Fatalf("the name %q gave %v", name, err)
				}
			}
		}
		s.holds("snap", "part", noise(1))
	})
}

func TestABucketThatCannotBeUsedIsRefusedWithoutItsSecret(t *testing.T) {
	good, err := url.Parse(services.Bucket(t))
	ok(t, err)
	missing, refused := *good, *good
	missing.Host, refused.User = "missing", url.UserPassword(good.User.Username(), "mistyped-secret")
	for _, location := range []url.URL{missing, refused} {
		secret, _ := location.User.Password()
		if _, err := blobs.Open(t.Context(), location.String()); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("opening the bucket %s gave %v", location.Host, err)
		}
	}
}
