package shelf_test

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/shelf"
)

// replicas answer in turn, and fail a test that asks once more.
type replicas []io.Reader

func (r *replicas) Do(*http.Request) (*http.Response, error) {
	body := (*r)[0]
	*r = (*r)[1:]
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
}

func TestW9APartOutlastsTheReplicaThatWasSendingIt(t *testing.T) {
	dying := io.MultiReader(strings.NewReader("wh"), iotest.ErrReader(io.ErrUnexpectedEOF))
	from, to := shelf.Retrying{Shelf: shelf.Remote{Control: &replicas{dying, strings.NewReader("whole"), dying}}}, filepath.Join(t.TempDir(), "part")
	err := from.Get(t.Context(), "snapshot", &pb.Part{Size: 5}, to)
	if got, _ := os.ReadFile(to); err != nil || string(got) != "whole" {
		t.Fatalf("got %q, %v", got, err)
	}
	if err := from.Get(t.Context(), "snapshot", &pb.Part{Size: 5}, to); !errors.Is(err, fs.ErrExist) {
		t.Fatalf("over a file that is there: %v", err)
	}
}
