package capability

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// String returns one printable line, such as "GET billing.internal/invoices/*/pdf".
// ParseAllow reads it back for any canonical capability that grants something.
func (c Capability) String() string {
	return strings.Map(func(r rune) rune {
		if isUnprintable(r) {
			return unicode.ReplacementChar
		}
		return r
	}, c.describe())
}

// describe shows a field that is left out as forbid reads it: as a wildcard.
func (c Capability) describe() string {
	switch c.Type {
	case HTTP:
		return joinOr(c.Methods, ",", AnyMethod) + " " + c.destination() + joinOr(c.Paths, " ", anyPath) + c.describeOptions()
	case MCP:
		return c.describeTools()
	case Browser, Desktop, Robot:
		return c.describeDriver()
	case TCP:
		return "tcp " + c.destination() + c.describeOptions()
	case ServicePort:
		if c.Ports == nil {
			c.Ports = Ports{AnyPort}
		}
		return "port " + cmp.Or(c.Ports.String(), emptyList)
	case FS:
		return string(cmp.Or(c.Mode, Read)) + " " + cmp.Or(c.Mount, "/")
	default:
		return string(c.Type)
	}
}

const emptyList = "(none)"

func joinOr(items []string, separator, leftOut string) string {
	if items == nil {
		return leftOut
	}
	return cmp.Or(strings.Join(items, separator), emptyList)
}

func (c Capability) destination() string {
	host := cmp.Or(c.Host, anyHost)
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if c.Ports == nil {
		return host
	}
	return host + ":" + cmp.Or(c.Ports.String(), emptyList)
}

// isUnprintable reports whether r could move a terminal's cursor or reorder its text.
func isUnprintable(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// AllowFlag returns the flag of `writ run` that grants the capability, quoted
// for a shell.
func (c Capability) AllowFlag() string {
	if directory, isWrite := strings.CutPrefix(c.String(), "write "); isWrite && c.Type == FS {
		return "--write " + shellQuote(directory)
	}
	return "--allow " + shellQuote(c.String())
}

// A backslash goes outside the quotes too, because fish reads it inside them.
var quoteEscaper = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`)

func shellQuote(s string) string {
	if s != "" && onlyAlphanumericOr(s, "/._-") {
		return s
	}
	return "'" + quoteEscaper.Replace(s) + "'"
}

// ParseAllow reads the value of an --allow flag, and returns it canonical:
//
//	METHOD[,METHOD...] [https://]HOST[:PORT[,PORT...]][/PATH [/PATH...]] [OPTION...]
//	tcp HOST:PORT[,PORT...] [OPTION...]
//	mcp HOST[:PORT[,PORT...]][/PATH [/PATH...]] TOOL[,TOOL...] [OPTION...]
//	port PORT[,PORT...]
//	read DIR
//	write DIR
//	root
//	browser [ACTION[,ACTION...] URL...] [OPTION...]
//	desktop ACTION[,ACTION...] APP[,APP...] [OPTION...]
//	robot ARM OPTION...
//
// A host with no path means every path. An option is a field with its value in
// JSON, such as max_requests=3 or json={"/amount":{"max":50}}.
func ParseAllow(text string) (Capability, error) {
	c, err := parseAllow(text)
	if err == nil {
		c, err = c.Canonical()
	}
	if err != nil {
		return Capability{}, fmt.Errorf("%.200q: %w", text, err)
	}
	return c, nil
}

var errAllowSyntax = errors.New("write 'GET host/path', 'tcp host:port', 'mcp host tool', 'port 8080', 'read DIR', 'write DIR', 'root', " +
	"'browser navigate host/path', 'desktop pointer,keyboard app' or 'robot arm workspace=...'")

// isKeyword reports whether a word starts a form of ParseAllow other than http.
func isKeyword(word string) bool {
	switch strings.ToLower(word) {
	case string(TCP), string(MCP), string(ServicePort), string(Root), string(Read), string(Write), string(Browser), string(Desktop), string(Robot):
		return true
	}
	return false
}

func parseAllow(text string) (Capability, error) {
	words := strings.Fields(text)
	if len(words) == 0 {
		return Capability{}, errAllowSyntax
	}
	switch keyword := strings.ToLower(words[0]); {
	case keyword == string(Root) && len(words) == 1:
		return Capability{Type: Root}, nil
	case len(words) == 1:
		return Capability{}, errAllowSyntax
	case keyword == string(Read) || keyword == string(Write):
		_, directory, _ := strings.Cut(text, words[0])
		return Capability{Type: FS, Mode: Mode(keyword), Mount: strings.TrimLeftFunc(directory, unicode.IsSpace)}, nil
	}
	text, options := cutOptions(text)
	c, err := parseTrafficAllow(strings.Fields(text))
	if err != nil {
		return Capability{}, err
	}
	return c.withOptions(options)
}

func parseTrafficAllow(words []string) (Capability, error) {
	switch {
	case len(words) == 2 && strings.EqualFold(words[0], string(TCP)):
		host, ports, err := parseDestination(words[1])
		return Capability{Type: TCP, Host: host, Ports: ports}, err
	case len(words) == 2 && strings.EqualFold(words[0], string(ServicePort)):
		ports, err := parsePorts(words[1])
		return Capability{Type: ServicePort, Ports: ports}, err
	case len(words) > 0 && strings.EqualFold(words[0], string(MCP)):
		return parseToolsAllow(words[1:])
	case len(words) > 0 && Type(strings.ToLower(words[0])).IsDriver():
		return parseDriverAllow(Type(strings.ToLower(words[0])), words[1:])
	case len(words) < 2 || isKeyword(words[0]):
		return Capability{}, errAllowSyntax
	}
	return parseHTTPAllow(words[0], words[1], words[2:])
}

func parseHTTPAllow(methods, target string, morePaths []string) (Capability, error) {
	if scheme, rest, found := strings.Cut(target, "://"); found && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https")) {
		target = rest
	}
	destination, path, hasPath := strings.Cut(target, "/")
	if !hasPath {
		if len(morePaths) > 0 {
			return Capability{}, errors.New("write the path right after the host, with no space")
		}
		path = "**"
	}
	host, ports, err := parseDestination(destination)
	return Capability{
		Type: HTTP, Host: host, Ports: ports,
		Methods: strings.Split(methods, ","),
		Paths:   append([]string{"/" + path}, morePaths...),
	}, err
}

func parseDestination(text string) (string, Ports, error) {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 || strings.HasSuffix(text, "]") {
		return text, nil, nil
	}
	host := text[:colon]
	if strings.Contains(host, ":") && !strings.HasPrefix(host, "[") {
		return "", nil, errors.New("write host:port, with an IPv6 address in brackets")
	}
	ports, err := parsePorts(text[colon+1:])
	return host, ports, err
}

func parsePorts(text string) (Ports, error) {
	var ports Ports
	for item := range strings.SplitSeq(text, ",") {
		port, err := ParsePort(item)
		if err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}
