package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

func (w *world) openAPIAt(u Upstream) {
	w.Open(theStep, allowing(everything), map[string]Upstream{"api.test": u})
}

func TestOriginIsDialledWhicheverSchemeTheGuestUsed(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.Dial = nil })
	w.openAPIAt(Upstream{Origin: w.servePlain(0, w.note).URL, Private: true, Credential: bearer})
	for _, url := range []string{"http://api.test/", "https://api.test/"} {
		got := w.wantUse(w.get(url))
		equal(t, "received", got.Host+" "+got.Header.Get("Authorization"), "api.test "+secret)
	}
}

func TestOriginOnAPrivateAddressNeedsLeave(t *testing.T) {
	w := apiWorld(t, everything)
	w.openAPIAt(Upstream{Origin: "http://127.0.0.1"})
	w.wantDenial(w.get("https://api.test/"), CodePrivateAddress)
	w.dials.none(t)
}

func TestOnlyPublicAddressesOfANameAreDialled(t *testing.T) {
	w := newWorld(t, resolvingTo("10.1.2.3", "2a00::1", "11.0.0.1", "127.0.0.1"))
	w.open(everything)
	w.wantProblem(w.get("https://api.test/"), http.StatusBadGateway, CodeUpstreamFailed)
	equal(t, "dialled", fmt.Sprint(w.dials.all()), "[11.0.0.1:443 [2a00::1]:443]")
}

func TestUpstreamCertificateIsAlwaysVerified(t *testing.T) {
	trusted := upstreamRoot.PEM()
	stranger, _ := newIssuer()
	for _, c := range []struct {
		origin, certified string
		ca                []byte
		accepted          bool
	}{
		{"", "api.test", trusted, true},
		{"", "other.test", trusted, false},
		{"", "api.test", nil, false},
		{"https://inside.test", "api.test", trusted, true},
		{"https://inside.test", "inside.test", trusted, true},
		{"https://11.0.0.7", "11.0.0.7", trusted, true},
		{"https://inside.test", "other.test", trusted, false},
		{"https://inside.test", "inside.test", stranger.PEM(), false},
		{"tcp://inside.test", "api.test", nil, false},
	} {
		t.Logf("%q with a certificate for %s", c.origin, c.certified)
		w := newWorld(t)
		w.serveTLS(443, c.certified, w.note)
		w.openAPIAt(Upstream{Origin: c.origin, CAPEM: c.ca, Credential: bearer})
		if a := w.get("https://api.test/"); c.accepted {
			equal(t, "SNI", w.wantUse(a).TLS.ServerName, "api.test")
		} else if p := w.wantProblem(a, http.StatusBadGateway, CodeUpstreamFailed); !strings.Contains(p.Detail, "certificate") {
			t.Errorf("detail = %q", p.Detail)
		}
	}
}

func TestCredentialIsNotSentOverPlainHTTPUnasked(t *testing.T) {
	w := apiWorld(t, everything)
	for _, origin := range []string{"", "tcp://inside.test"} {
		w.openAPIAt(Upstream{Origin: origin, Credential: bearer})
		w.wantDenial(w.get("http://api.test/"), CodePlaintextCredential)
	}
	w.dials.none(t)
}

func TestInvalidUpstreamRefusesEveryUse(t *testing.T) {
	w := apiWorld(t, everything)
	for _, u := range []Upstream{
		{Origin: "ftp://inside.test"}, {Origin: "http://inside.test/prefix"}, {Origin: "http://u:p@inside.test"}, {Origin: "http://inside.test:0"},
		{CAPEM: []byte("not PEM")}, {Credential: &Credential{Header: "Authorization", Value: "a\r\nb"}},
	} {
		w.openAPIAt(u)
		w.wantDenial(w.get("https://api.test/"), CodeUpstreamInvalid)
	}
	w.dials.none(t)
}

func TestUpstreamFailureIsOneUseAndLeaksNothing(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(80, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, "s3cret\r\n\r\n")
	})
	w.openAPIAt(Upstream{Origin: "http://inside.test", Credential: bearer})
	if p := w.wantProblem(w.get("https://api.test/"), http.StatusBadGateway, CodeUpstreamFailed); strings.Contains(p.Detail, "s3cret") {
		t.Errorf("detail = %q", p.Detail)
	}
	equal(t, "denied", w.records.only(t).Denied, false)
}

func TestFailedLookupIsRecordedAsAUse(t *testing.T) {
	w := apiWorld(t, everything, func(c *Config) {
		c.Resolve = func(context.Context, string) ([]netip.Addr, error) { return nil, errors.New("no such host") }
	})
	w.wantProblem(w.get("https://api.test/"), http.StatusBadGateway, CodeUpstreamFailed)
	r := w.records.only(t)
	equal(t, "denied or given a credential", r.Denied || r.Credential, false)
}

func TestBrokenDownloadIsNotPassedOffAsWhole(t *testing.T) {
	for _, protocol := range bothVersions {
		w := apiWorld(t, everything)
		fail := make(chan struct{})
		w.serveTLS(443, "api.test", func(rw http.ResponseWriter, _ *http.Request) {
			rw.(http.Flusher).Flush()
			<-fail
			panic(http.ErrAbortHandler)
		})
		response := must(w.client(protocol).Do(w.newRequest("GET", "https://api.test/", nil)))
		close(fail)
		if _, err := io.ReadAll(response.Body); err == nil {
			t.Errorf("%s: the body ended cleanly", protocol)
		}
		_ = response.Body.Close()
		equal(t, "denied", w.records.only(t).Denied, false)
	}
}

func TestTCPIsOpaqueWithServerFirstAndHalfClose(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(6000, func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "hello")
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	})
	w.Open(theStep, allowing("tcp db.test:5432"), map[string]Upstream{"db.test": {Origin: "tcp://inside.test:6000", Credential: bearer}})
	conn := w.connect("db.test:5432")
	wantNext(t, conn, "hello")
	request := head("TRACE /", "other.test")
	check(t, writeTo(conn, request).(halfCloser).CloseWrite())
	equal(t, "echo", string(must(io.ReadAll(conn))), request)
	wantRecord(t, w.records.only(t), Record{Owner: Owner{Step: theStep, Command: "curl"}, Protocol: "tcp", Host: "db.test", Port: 5432, BytesOut: 7})
	equal(t, "lookup", w.lookups.only(t), "inside.test")
}

func TestTCPIsResetWhenTheUpstreamIsDown(t *testing.T) {
	w := newWorld(t)
	w.open("tcp db.test:5432")
	w.wantResetOn("db.test:5432")
	equal(t, "denied", w.records.only(t).Denied, false)
}

func TestCredentialMakesTCPGiveWayToHTTP(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.open(publicOnly, "tcp api.test:443,22")
	equal(t, "credential", w.wantUse(w.get("https://api.test/public/x")).Header.Get("Authorization"), secret)

	w.serveTCP(22, func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "SSH") })
	wantNext(t, w.connect("api.test:22"), "SSH")
	equal(t, "protocol", w.records.only(t).Protocol, "tcp")

	w.Open(theStep, allowing(publicOnly, "tcp api.test:80"), nil)
	w.wantUse(send(w.connect("api.test:80"), head("GET /admin", "api.test")))
}
