package resolver_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/writ-sandbox/writ/internal/host/gateway/resolver"
)

func ask(t *testing.T, r *resolver.Resolver, name string, kind uint16) *dns.Msg {
	t.Helper()
	query, err := new(dns.Msg).SetQuestion(name, kind).Pack()
	var reply dns.Msg
	if err = errors.Join(err, reply.Unpack(r.Answer(query))); err != nil {
		t.Fatal(err)
	}
	return &reply
}

func addressIn(reply *dns.Msg) netip.Addr {
	return netip.MustParseAddr(reply.Answer[0].(*dns.A).A.String())
}

func TestEachHostHasOneAddress(t *testing.T) {
	r := resolver.New(func(name string, reason error) { t.Errorf("refused %q: %v", name, reason) })
	api, other := addressIn(ask(t, r, "API.test.", dns.TypeA)), addressIn(ask(t, r, "other.test.", dns.TypeA))
	if again := addressIn(ask(t, r, "api.test.", dns.TypeA)); again != api || other == api {
		t.Errorf("api.test is %s and then %s; other.test is %s", api, again, other)
	}
	if name, _ := r.Name(api); name != "api.test" {
		t.Errorf("%s is %q", api, name)
	}
	for _, unassigned := range []netip.Addr{api.Prev(), other.Next(), netip.MustParseAddr("11.0.0.1"), {}} {
		if name, ok := r.Name(unassigned); ok {
			t.Errorf("%s is %q", unassigned, name)
		}
	}
	for _, kind := range []uint16{dns.TypeAAAA, dns.TypeHTTPS, dns.TypeTXT} {
		if reply := ask(t, r, "api.test.", kind); reply.Rcode != dns.RcodeSuccess || len(reply.Answer) != 0 {
			t.Errorf("got %v, want an empty answer", reply)
		}
	}
}

func TestFullTableRefusesNewNamesAndKeepsOldOnes(t *testing.T) {
	var refusal error
	r := resolver.New(func(_ string, reason error) { refusal = reason })
	first := addressIn(ask(t, r, "first.test.", dns.TypeA))
	for i := range resolver.MaxNames - 1 {
		if _, err := r.Address(fmt.Sprintf("host%d.test", i)); err != nil {
			t.Fatal(err)
		}
	}
	if reply := ask(t, r, "last.test.", dns.TypeA); reply.Rcode != dns.RcodeServerFailure || !errors.Is(refusal, resolver.ErrFull) {
		t.Errorf("got %v, refused for %v", reply, refusal)
	}
	if again := addressIn(ask(t, r, "first.test.", dns.TypeA)); again != first {
		t.Errorf("first.test moved from %s to %s", first, again)
	}
}

func FuzzAnswer(f *testing.F) {
	for _, name := range []string{"api.test.", `a\.b\000.`, "11.0.0.1.", strings.Repeat("abcdefghi.", 25)} {
		query, _ := new(dns.Msg).SetQuestion(name, dns.TypeA).Pack()
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		refusals := 0
		r := resolver.New(func(string, error) { refusals++ })
		packed := r.Answer(query)
		var reply dns.Msg
		if packed != nil && (reply.Unpack(packed) != nil || len(packed) > dns.MinMsgSize) {
			t.Fatalf("bad reply %q", packed)
		}
		if refused := packed == nil || reply.Rcode != dns.RcodeSuccess; refusals > 1 || refused != (refusals == 1) {
			t.Fatalf("%d refusals for %v", refusals, &reply)
		}
		if len(reply.Answer) > 0 {
			if name, _ := r.Name(addressIn(&reply)); !strings.EqualFold(name+".", reply.Question[0].Name) {
				t.Fatalf("%v stands for %q", &reply, name)
			}
		}
	})
}
