package quota_test

import (
	"context"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func TestOverloadRefusesOnlyThoseWhoCauseIt(t *testing.T) {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	limiter, release := &quota.Limiter{Store: db}, make(chan struct{})
	admit := func(tenant, role string, kind quota.Kind) (context.Context, error) {
		return limiter.Admit(t.Context(), access.Caller{APIKey: store.APIKey{Tenant: tenant, Role: role}}, kind)
	}
	var writing sync.WaitGroup
	defer writing.Wait()
	defer close(release)
	for sent := 0; ; sent++ {
		ctx, err := admit(access.DefaultTenant, access.Agent, quota.Work)
		if fault.Is(err, fault.Overloaded) {
			break
		} else if err != nil || sent > 5000 {
			t.Fatalf("after %d calls that wait for the database: %v", sent, err)
		}
		writing.Go(func() { _ = db.Write(ctx, func(store.Tx) error { <-release; return nil }) })
		time.Sleep(100 * time.Microsecond)
	}
	_, otherTenant := admit("other", access.Agent, quota.Work)
	_, approver := admit(access.DefaultTenant, access.Approver, quota.Work)
	_, ending := admit(access.DefaultTenant, access.Agent, quota.Ending)
	if otherTenant != nil || approver != nil || ending != nil {
		t.Errorf("got %v, %v and %v", otherTenant, approver, ending)
	}
}
