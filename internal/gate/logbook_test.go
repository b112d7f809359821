//go:build linux

package gate

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

type takesReports struct{ pb.ArmServiceClient }

func (takesReports) Report(_ context.Context, report *pb.ArmReport) (*pb.ReportResponse, error) {
	return &pb.ReportResponse{Offset: report.GetOffset() + int64(len(report.GetLines()))}, nil
}

func TestASecondRestartStillWaitsForTheLastMotion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		book, began := &logbook{arms: takesReports{}, dir: t.TempDir()}, time.Now()
		use := ledger.Observation{Kind: ledger.Use, Time: began}
		use.Motion = &ledger.Motion{Seconds: 60}
		if err := os.WriteFile(filepath.Join(book.dir, journalPrefix+"left"), append(rosbridge.Encode(use), '\n'), 0o600); err != nil {
			t.Fatal(err)
		}
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if book.takeOver(brief) == nil {
			t.Fatal("the first restart did not wait")
		}
		if err := book.takeOver(t.Context()); err != nil || time.Since(began) != time.Minute {
			t.Errorf("the second restart got %v after %s", err, time.Since(began))
		}
		if err := book.close(); err != nil {
			t.Error(err)
		}
	})
}
