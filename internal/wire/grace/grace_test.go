package grace

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStopWaitsForCallsButNotLongForStreams(t *testing.T) {
	const forEver = time.Hour
	for name, c := range map[string]struct {
		target          string
		flushes         bool
		age, lasts, end time.Duration
	}{
		"a call":           {"/", false, time.Second, 9 * time.Second, 8*time.Second + quiet},
		"an endless call":  {"/", false, time.Second, forEver, callAge - time.Second},
		"a short stream":   {"/", true, time.Second, 3 * time.Second, 2*time.Second + quiet},
		"a young stream":   {"/", true, time.Second, forEver, streamAge - time.Second},
		"an old stream":    {"/", true, 6 * time.Second, forEver, 0},
		"a long poll":      {"/?wait=60", false, 6 * time.Second, forEver, 0},
		"a finished call":  {"/", false, time.Second, 0, 0},
		"a call just made": {"/", false, 0, 0, quiet},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var p Period
				handler := p.Admit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					if c.flushes {
						w.(http.Flusher).Flush()
					}
					time.Sleep(c.lasts)
				}), Unavailable)
				go handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, c.target, nil))
				time.Sleep(c.age)
				synctest.Wait()
				began := time.Now()
				p.End()
				if took := time.Since(began); took < c.end || took > c.end+poll {
					t.Errorf("it waited %s, not %s", took, c.end)
				}
				time.Sleep(forEver)
			})
		})
	}
}

func TestACallAfterTheEndHasNoEffect(t *testing.T) {
	var (
		p      Period
		served int
	)
	handler := p.Admit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served++ }), Unavailable)
	refused := func() bool {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/", nil))
		return Refused(answer.Result())
	}
	before := refused()
	p.End()
	if after := refused(); before || !after || served != 1 {
		t.Errorf("refused before: %t, and after: %t; %d were served", before, after, served)
	}
}
