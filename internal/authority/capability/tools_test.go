package capability_test

import (
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/mcp"
)

func message(t *testing.T, text string) capability.HTTPRequest {
	r := request(t, text)
	r.MCP = mcp.Read(r.Method, map[string][]string{"Accept": {"text/event-stream"}}, r.Body)
	return r
}

func calling(tool, args string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + args + `}}`
}

const listing = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

func TestToolFlags(t *testing.T) {
	for text, want := range map[string]string{
		"mcp A.test b,a":                           "mcp a.test a,b",
		"mcp https://a.test:8443/v1/mcp /v2 a,*":   "mcp a.test:8443/v1/mcp /v2 *",
		`mcp https://a.test a args={"repo":"any"}`: `mcp a.test a args={"/repo":"any"}`,
	} {
		if got := describe(parse(t, describe(parse(t, text)))); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"mcp a.test", "mcp a.test get_*", "mcp a.test/** a", `mcp a.test a json={}`, `mcp a.test a args={"a":"any","/a":"any"}`} {
		if _, err := capability.ParseAllow(text); err == nil {
			t.Errorf("%s is accepted", text)
		}
	}
}

func TestCallsAreChecked(t *testing.T) {
	a := capability.Authority{
		Allow:  parse(t, "mcp a.test search", `mcp a.test refund args={"amount":{"max":50}}`, "mcp *.b.test *", "* c.test", "tcp c.test:443"),
		Forbid: parse(t, "mcp x.b.test drop", "mcp y.b.test *", "POST z.b.test", "mcp c.test drop", `mcp c.test pay args={"to":{"in":["eve"]}}`),
	}
	for text, want := range map[string]string{
		"POST a.test/mcp " + listing:                                       allowed,
		"GET a.test/mcp":                                                   allowed,
		"POST a.test/ " + calling("search", `{"q":1}`):                     allowed,
		"POST a.test/mcp " + calling("Search", `{}`):                       notGranted,
		"POST a.test/mcp " + calling("refund", `{"amount":50}`):            allowed,
		"POST a.test/mcp " + calling("refund", `{"amount":51}`):            notGranted,
		"POST a.test/mcp " + calling("refund", `{"amount":1,"all":true}`):  notGranted,
		"POST a.test/mcp [" + listing + "]":                                capability.CodeMCPRefused,
		"POST a.test/admin " + listing:                                     notGranted,
		"POST a.test/mcp?x=1 " + listing:                                   notGranted,
		"POST a.test:8080/mcp " + listing:                                  notGranted,
		"GET a.test/secrets":                                               notGranted,
		"POST x.b.test/mcp " + calling("keep", `{}`):                       allowed,
		"POST x.b.test/mcp " + calling("DROP", `{}`):                       forbidden,
		"GET y.b.test/mcp":                                                 forbidden,
		"POST z.b.test/mcp " + listing:                                     forbidden,
		"POST c.test/mcp " + calling("drop", `{}`):                         forbidden,
		"POST c.test/mcp [" + calling("drop", `{}`) + "]":                  forbidden,
		"POST c.test/mcp " + calling("drop ", `{}`):                        forbidden,
		`POST c.test/mcp {"Method":"tools/call","params":{"name":"drop"}}`: forbidden,
		"POST c.test/mcp " + calling("pay", `{"to":"Eve"}`):                forbidden,
		"POST c.test/mcp " + calling("pay", `{"to":"bob"}`):                allowed,
		"POST c.test/mcp a=b":                                              forbidden,
		`POST c.test/mcp {"other":1}`:                                      allowed,
	} {
		if got := verdict(a.CheckHTTP(message(t, text))); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
	routed := message(t, "POST c.test/mcp "+calling("keep", `{}`))
	// Servers of the CGI family read _ and . in a header's name as -.
	for _, header := range []map[string][]string{
		{"Mcp-Method": {mcp.CallTool}, "Mcp-Name": {"drop"}}, {"Mcp_Name": {"drop"}}, {"Mcp.method": {mcp.CallTool}, "Mcp_name": {"drop"}},
	} {
		routed.MCP = mcp.Read("POST", header, routed.Body)
		if got := verdict(a.CheckHTTP(routed)); got != forbidden {
			t.Errorf("%v, which names a forbidden tool, is %s", header, got)
		}
	}
	if got := verdict(a.CheckTCP("c.test", 443)); got != forbidden {
		t.Errorf("tcp around a forbidden tool is %s", got)
	}
}

func TestWhichToolsAreListedAndHeld(t *testing.T) {
	checker := capability.Authority{
		Allow: parse(t, "mcp a.test a,b,c"), Within: new(parse(t, "mcp a.test b,c,d")), Forbid: parse(t, "mcp a.test c"), Holds: parse(t, "mcp a.test e"),
	}.Prepare()
	permit, _ := checker.CheckHTTP(message(t, "POST a.test/mcp "+listing))
	for _, tool := range strings.Fields("a b c d e") {
		if got := permit.Shows(tool); got != (tool == "b" || tool == "e") {
			t.Errorf("%s is listed: %t", tool, got)
		}
	}
	if _, denial := checker.CheckHTTP(message(t, "POST a.test/mcp "+calling("e", "{}"))); denial.Hold.String() != "mcp a.test:443/mcp e" {
		t.Errorf("held for %s", denial.Hold)
	}
}

func TestToolsAreCompared(t *testing.T) {
	scope := parse(t, "mcp *.a.test a", "mcp x.a.test b", `mcp x.a.test pay args={"n":{"max":5}}`, "* b.test", "POST c.test")
	for wanted, want := range map[string]string{
		"mcp x.a.test a,b":                      "",
		"mcp x.a.test/mcp a,c":                  "mcp x.a.test/mcp c",
		"mcp x.a.test/v1 a":                     "mcp x.a.test/v1 a",
		"mcp x.a.test *":                        "mcp x.a.test *",
		"mcp x.a.test pay":                      "mcp x.a.test pay",
		`mcp x.a.test pay args={"n":{"max":4}}`: "",
		"mcp b.test *":                          "",
		"mcp c.test a":                          "mcp c.test a",
		"POST x.a.test/mcp":                     "POST x.a.test/mcp",
	} {
		if beyond, err := capability.Uncovered(parse(t, wanted), scope); err != nil || describe(beyond) != want {
			t.Errorf("of %s, %q is beyond (%v)", wanted, describe(beyond), err)
		}
	}
	one := parse(t, "mcp a.test a")
	for other, want := range map[string][2]bool{
		"mcp a.test b": {}, "mcp b.test a": {}, "mcp a.test *": {true, true}, "POST a.test": {true, true}, "tcp a.test:80,443": {true, true},
		`mcp a.test a args={"n":"any"}`: {true, false},
	} {
		list := parse(t, other)
		refused, _ := capability.WhollyForbidden(one, list)
		if capability.Overlaps(one[0], list[0]) != want[0] || capability.Overlaps(list[0], one[0]) != want[0] || len(refused) > 0 != want[1] {
			t.Errorf("%s: want overlapping and forbidding to be %v", other, want)
		}
	}
	if refused, _ := capability.WhollyForbidden(parse(t, "POST a.test/mcp"), one); len(refused) > 0 {
		t.Error("one tool forbids all of an http grant")
	}
}
