package capability_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func wantVerdicts(t *testing.T, held capability.Authority, verdicts map[string][]string) {
	t.Helper()
	for want, requests := range verdicts {
		for _, text := range requests {
			denial := held.CheckHTTP(request(t, "POST a/r"+text))
			if verdict(denial) != want || denial != nil && strings.Contains(denial.Reason, "secret") {
				t.Errorf("%s: got %+v, want %s", text, denial, want)
			}
		}
	}
}

func TestMatchersAreClosed(t *testing.T) {
	for options, verdicts := range map[string]map[string][]string{
		`json={"/n":{"min":0.1,"max":9007199254740992},"/c/0":{"in":["eur",2]},"/m/a~1b":"any"}`: {
			allowed: {` {"n":0.1,"c":["eur"]}`, ` {"n":9007199254740992,"c":[20e-1],"m":{"a/b":{"x":[]}}}`},
			notGranted: {
				``, ` {"n":1}`, ` {"n":9007199254740993,"c":[2]}`, ` {"n":0.09999999999999999999,"c":[2]}`, ` {"n":1e999999999,"c":[2]}`,
				` {"n":"1","c":[2]}`, ` {"n":1,"c":["2"]}`, ` {"n":[1],"c":[2]}`, ` {"n":1,"c":[2,2]}`, ` {"n":1,"c":["secret"]}`,
				` {"n":1,"c":[2],"secret":{}}`, ` {"n":1,"c":[2],"m":{}}`, ` {"n":1,"c":[2],"m":{"a":{"b":1}}}`, `?n=2 {"n":1,"c":[2]}`,
			},
			ambiguous: {` {"n":1,"N":2,"c":[2]}`, ` n=1`},
		},
		`json={}`:  {allowed: {``, ` {}`}, notGranted: {` {"a":1}`, ` 1`}},
		`query={}`: {allowed: {``, ` anything`}, notGranted: {`?`, `?a`}},
		`query={"n":{"max":10},"v":{"in":[2,true,"a b"]},"tag":"any"}`: {
			allowed:    {`?n=10&v=2`, `?v=a+b&%6e=-1.5&tag=1&tag=2`, `?n=1&v=true`},
			notGranted: {``, `?n=1`, `?n=11&v=2`, `?n=1e0&v=2`, `?n=010&v=2`, `?n=1&v=2.0`, `?n=1&v=2&secret`},
			ambiguous:  {`?n=1&n=1&v=2`, `?n=1&v=2&tag=1;n=11`},
		},
		`form={"n":{"max":10}} query={"q":"any"}`: {allowed: {`?q n=1`}, notGranted: {`?n=1`, ` n=1&x=1`}, ambiguous: {` {"n":1}`}},
	} {
		for _, path := range []string{"/r", "/**"} {
			wantVerdicts(t, capability.Authority{Allow: parse(t, "POST a"+path+" "+options)}, verdicts)
		}
	}
}

func TestForbidMatchersAreOpen(t *testing.T) {
	for entry, verdicts := range map[string]map[string][]string{
		`json={"/force":{"in":[true]},"/n":{"min":100}}`: {
			allowed: {``, ` {"force":false,"n":100}`, ` {"force":true,"n":99}`, ` {"n":100}`},
			forbidden: {
				` {"force":true,"n":100,"x":1}`, ` {"Force":true,"n":"1e2"}`, ` {"force":1,"n":"0x64"}`, ` {"force":[true],"n":100}`,
				`?force=true {"n":100}`, ` {"a":1,"a":1}`, ` force=true`,
			},
		},
		`query={"service":{"in":["push"]},"admin":"any"}`: {
			allowed:   {`?service=push`, `?service=pull&admin`},
			forbidden: {`?service=PUSH+&admin&x`, `?service=pull&service=push&admin`, `?service[]=push&admin`, `?a;b`},
		},
	} {
		wantVerdicts(t, capability.Authority{Allow: parse(t, "* a"), Forbid: parse(t, "POST a/r "+entry)}, verdicts)
	}
	for _, c := range parse(t, "GET a query={}", "GET a max_requests=1", "GET a max_bytes_out=1") {
		if _, err := c.CanonicalForbid(); err == nil {
			t.Errorf("forbid took %s", c)
		}
	}
}

func TestMatchersSurviveJSON(t *testing.T) {
	want := capability.Authority{
		Allow:    parse(t, `POST a query={} json={"/a":"any","/b":{"in":["<",1]},"/c":{"min":0}} max_requests=0`),
		Holds:    parse(t, "GET b"),
		Metering: capability.Metering{Requests: true, Sums: []capability.Sum{{Name: "s", JSON: "/a"}}},
	}
	var got capability.Authority
	data, _ := json.Marshal(want)
	if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s became %+v, %v", data, got, err)
	}
}

func TestContainmentOfMatchersAndLimits(t *testing.T) {
	for _, test := range [][2]string{
		{`/r json={}`, `/r`},
		{`/r query={"a":"any"}`, `/**`},
		{`/r`, `/r query={"a":"any"}`},
		{`/r form={"a":{"in":[1,"2"]}}`, `/r form={"a":{"max":2},"b":"any"}`},
		{`/r json={"/a":{"min":1,"max":2},"/b/c":"any"}`, `/r json={"/a":{"max":2},"/b":"any"}`},
		{`/r max_requests=1`, `/r max_requests=2`},
		{`/r max_bytes_out=1`, `/r`},
	} {
		inner, outer := parse(t, "POST a"+test[0]), parse(t, "POST a"+test[1])
		if len(uncovered(t, inner, outer)) > 0 || describe(uncovered(t, outer, inner)) != describe(outer) {
			t.Errorf("%s is not strictly inside %s", test[0], test[1])
		}
	}
}

func randomOptions(random *rand.Rand) string {
	matchers := func(names ...string) string {
		var items []string
		for _, name := range names {
			if random.IntN(2) == 0 {
				items = append(items, fmt.Sprintf("%q:%s", name, pick(random, `"any"`, `"any"`, `{"in":[1]}`, `{"in":[1,"2"]}`, `{"max":2}`, `{"min":2}`, `{"min":1,"max":2}`)))
			}
		}
		return "{" + strings.Join(items, ",") + "}"
	}
	return pick(random, "", "", " query="+matchers("a")) + pick(random, "", " form="+matchers("a", "b"), " json="+matchers("/a", "/b", "/b/a"))
}

func TestMatcherContainmentIsSound(t *testing.T) {
	var requests []capability.HTTPRequest
	for _, query := range []string{"", "?", "?a=1", "?a=2", "?a=3", "?a=1&a=1", "?b"} {
		for _, body := range []string{
			"", "a=0", "a=1", "a=2", "a=3", "b=1", "a=1&b=2", "b=1&b=1", "{}", `{"a":1}`, `{"a":2}`, `{"a":"2"}`, `{"a":3}`,
			`{"b":1}`, `{"b":{}}`, `{"b":{"a":1}}`, `{"b":{"a":3,"c":1}}`, `{"a":1,"b":{"a":2}}`, `{"a":1,"a":1}`,
		} {
			requests = append(requests, request(t, "POST a/r"+query+" "+body))
		}
	}
	random := seeded()
	var grants []list
	var admits, forbids [][]bool
	for range 120 {
		c := parse(t, "POST a"+pick(random, "/r", "/**")+randomOptions(random))
		granting, forbidding := capability.Authority{Allow: c}.Prepare(), capability.Authority{Forbid: c}.Prepare()
		var admitted, refused []bool
		for _, r := range requests {
			_, asGrant := granting.CheckHTTP(r)
			_, asForbid := forbidding.CheckHTTP(r)
			admitted, refused = append(admitted, asGrant == nil), append(refused, asForbid.Code == forbidden)
		}
		grants, admits, forbids = append(grants, c), append(admits, admitted), append(forbids, refused)
	}
	for i, inner := range grants {
		for j, outer := range grants {
			covered := len(uncovered(t, inner, outer)) == 0
			wholly, _ := capability.WhollyForbidden(inner, outer)
			if i == j && !covered {
				t.Fatalf("%s does not cover itself", inner)
			}
			for k, r := range requests {
				if admits[i][k] && (covered && !admits[j][k] || len(wholly) > 0 && !forbids[j][k]) {
					t.Fatalf("%s against %s, on ?%s %s", inner, outer, r.Query, r.Body.Bytes)
				}
			}
		}
	}
}

func TestSums(t *testing.T) {
	for _, test := range []struct {
		sum     capability.Sum
		amounts map[string]string
	}{
		{capability.Sum{JSON: "/unit_price"}, map[string]string{
			`POST a/r {"unit_price":1.25,"x":1}`: "1.25", `PUT a:1/R/?x {"unit_price":"3"}`: "3", "GET a/r?x": "0", "POST a/other": "0",
			"POST a/r": unclear, `GET a/r {}`: unclear, "GET a/r?unit_price=1": unclear, `POST a/r?unitPrice=9 {"unit_price":1}`: unclear,
			`POST a/r {"unit_price":-1}`: unclear, `POST a/r {"unit_price":"9e-1"}`: unclear, `POST a/r {"unit_price":null}`: unclear,
			`POST a/r {"unit_price":1,"unitPrice":9}`: unclear, "POST a/r unit_price=1": unclear,
		}},
		{capability.Sum{Form: "n"}, map[string]string{"POST a/r n=2&m=1": "2", "POST a/r n=2&n=3": unclear, "POST a/r n=2&n[]=3": unclear}},
		{capability.Sum{Query: "n"}, map[string]string{
			"GET a/r?n=2": "2", `POST a/r?n=2 {"m":1}`: "2", "POST a/r?n=2 m=1": "2", "HEAD a/r": "0",
			"POST a/r?n=2 n=9": unclear, `POST a/r?n=2 {"N":9}`: unclear, "POST a/r?n=2 <n>9</n>": unclear,
		}},
	} {
		test.sum.Name, test.sum.Host, test.sum.Paths = "s", "A.", []string{"/r"}
		sum, err := test.sum.Canonical()
		if err != nil {
			t.Fatal(err)
		}
		checker := capability.Authority{Allow: parse(t, "* a:*", "tcp a:*"), Metering: capability.Metering{Sums: []capability.Sum{sum}}}.Prepare()
		for text, want := range test.amounts {
			permit, denial := checker.CheckHTTP(request(t, text))
			if got := verdict(denial); got != want && (got != allowed || permit.Sums["s"].String() != want) {
				t.Errorf("%s: got %v, %+v; want %s", text, permit.Sums, denial, want)
			}
		}
		if _, denial := checker.CheckTCP("a", 443); verdict(denial) != unclear {
			t.Errorf("tcp: got %+v", denial)
		}
	}
	for _, sum := range []capability.Sum{{JSON: "/a"}, {Name: "s"}, {Name: "s", Form: "a", Query: "a"}, {Name: "s", JSON: "a"}, {Name: "s", Form: "a", Paths: []string{}}} {
		if _, err := sum.Canonical(); err == nil {
			t.Errorf("took %+v", sum)
		}
	}
}

func TestHoldAsksWithinItsPattern(t *testing.T) {
	held := capability.Authority{
		Holds:  parse(t, `GET *:443/*/refs query={"s":{"in":["push"]}} max_requests=2`, "POST a"),
		Forbid: parse(t, "POST a/no"),
	}
	for text, want := range map[string]string{
		"GET a/r/refs?s=push": `GET a:443/r/refs query={"s":{"in":["push"]}} max_requests=2`,
		"POST a/b?c":          "POST a/b/**",
		"GET a/r/refs?s=pull": "",
		"POST a/no":           "",
	} {
		var got list
		if hold := held.CheckHTTP(request(t, text)).Hold; hold != nil {
			got = list{*hold}
		}
		if describe(got) != want || len(uncovered(t, got, held.Holds)) > 0 {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestForbidReadsNumbersAsAServerThatRoundsThem(t *testing.T) {
	for _, matcher := range []string{`{"in":[42]}`, `{"in":["42"]}`, `{"min":42,"max":42}`} {
		wantVerdicts(t, capability.Authority{Allow: parse(t, "* a"), Forbid: parse(t, `POST a/r json={"/n":`+matcher+`}`)}, map[string][]string{
			allowed:   {` {"n":41.999}`, ` {"n":42.001}`},
			forbidden: {` {"n":42.0}`, ` {"n":41.99999999999999999999}`, ` {"n":42.00000000000000000001}`},
		})
	}
}
