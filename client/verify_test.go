package client

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/authority/token"
)

// issuer publishes one key, or fails if it has none.
type issuer struct {
	*httptest.Server
	t         *testing.T
	now       time.Time
	published atomic.Pointer[signing.Key]
	fetches   atomic.Int32
}

var firstKey, secondKey = signing.KeyFromSeed([32]byte{1}), signing.KeyFromSeed([32]byte{2})

func newIssuer(t *testing.T) *issuer {
	i := &issuer{t: t, now: time.Unix(1e9, 0)}
	i.published.Store(&firstKey)
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.fetches.Add(1)
		switch key := i.published.Load(); {
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/", http.StatusFound)
		case key == nil:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			_ = json.NewEncoder(w).Encode(signing.KeySet{key.ID: key.Public()})
		}
	}))
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) verifier(options ...VerifierOption) *Verifier {
	return NewVerifier(i.URL, "billing", append(options, VerifyWithClock(func() time.Time { return i.now }))...)
}

func (i *issuer) request(key signing.Key, target string) *http.Request {
	allow, _ := capability.ParseAllow("GET api.test/invoices/*")
	text, err := token.Mint(key, token.Subject{
		Audience: "billing", Host: "api.test", Tenant: "default", Step: "step", Deadline: i.now.Add(time.Minute),
		Authority: capability.Authority{Allow: []capability.Capability{allow}},
	}, i.now)
	if err != nil {
		i.t.Fatal(err)
	}
	r := httptest.NewRequest(http.MethodGet, target, nil)
	r.Host = "api.test:8443"
	r.Header.Set("Authorization", "Bearer "+text)
	return r
}

func (i *issuer) expect(v *Verifier, r *http.Request, status int, fetches int32) {
	i.t.Helper()
	w, reached := httptest.NewRecorder(), false
	v.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		claims, _ := ClaimsFrom(r.Context())
		reached = claims.Step == "step"
	})).ServeHTTP(w, r)
	if w.Code != status || reached != (status == http.StatusOK) || i.fetches.Load() != fetches {
		i.t.Fatalf("got %d %s after %d fetches, want %d after %d", w.Code, w.Body, i.fetches.Load(), status, fetches)
	}
}

func TestVerifierRefetchesForAnUnknownKeyAtALimitedRate(t *testing.T) {
	i := newIssuer(t)
	v := i.verifier()
	i.expect(v, i.request(firstKey, "/invoices/1"), 200, 1)
	i.published.Store(&secondKey)
	i.expect(v, i.request(secondKey, "/invoices/1"), 401, 1)
	i.now = i.now.Add(keysPause)
	i.expect(v, i.request(firstKey, "/invoices/1"), 200, 1)
	i.expect(v, i.request(secondKey, "/invoices/1"), 200, 2)
	i.expect(v, i.request(firstKey, "/invoices/1"), 401, 2)
}

func TestVerifierFailsClosedWithoutFreshKeys(t *testing.T) {
	i := newIssuer(t)
	v := i.verifier()
	i.expect(v, i.request(firstKey, "/invoices/1"), 200, 1)
	i.published.Store(nil)
	i.now = i.now.Add(keysMaxAge)
	i.expect(v, i.request(firstKey, "/invoices/1"), 503, 2)
	i.expect(v, i.request(firstKey, "/invoices/1"), 503, 2)
	i.published.Store(&firstKey)
	i.now = i.now.Add(keysPause)
	i.expect(v, i.request(firstKey, "/invoices/1"), 200, 3)
	i.expect(NewVerifier(i.URL+"/moved", "billing"), i.request(firstKey, "/invoices/1"), 503, 4)
}

func TestVerifierReadsTheRequestAsItArrived(t *testing.T) {
	i := newIssuer(t)
	v := i.verifier()
	missing, doubled := i.request(firstKey, "/invoices/1"), i.request(firstKey, "/invoices/1")
	missing.Header.Del("Authorization")
	doubled.Header.Add("Authorization", "Bearer other")
	i.expect(v, missing, 401, 0)
	i.expect(v, doubled, 401, 0)
	i.expect(v, i.request(firstKey, "/invoices/1?page=2"), 200, 1)
	i.expect(v, i.request(firstKey, "/invoices/1%2Fpdf"), 403, 1)
	for _, origin := range []string{"", "http://api.test"} {
		i.expect(v, i.request(firstKey, origin+"/invoices/1"), 200, 1)
		stripped := i.request(firstKey, origin+"/admin/invoices/1")
		stripped.URL.Path = "/invoices/1"
		i.expect(v, stripped, 403, 1)
	}
}

func TestVerifierOptions(t *testing.T) {
	i := newIssuer(t)
	r := i.request(firstKey, "/invoices/1")
	i.expect(i.verifier(VerifyTenant("other")), r, 401, 1)
	r.Host = "backend"
	i.expect(i.verifier(), r, 403, 2)
	r.Header = http.Header{"X-Token": {r.Header.Get("Authorization")[len("Bearer "):]}}
	i.expect(i.verifier(VerifyHost("api.test"), VerifyHeader("X-Token", "")), r, 200, 3)
}
