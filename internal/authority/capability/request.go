package capability

import (
	"strings"
	"sync"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
	"github.com/writ-sandbox/writ/internal/authority/mcp"
)

// HTTPRequest is what a check needs to know of a request.
type HTTPRequest struct {
	Host     string
	Port     int
	Method   string
	Path     Path
	HasQuery bool
	Query    string // as on the wire, without the question mark
	// Body must have Unread set if the request has a body that is not given here.
	Body arguments.Body
	// MCP is what the request says to an MCP server. No mcp capability allows one that leaves it out.
	MCP mcp.Message
}

// A parsedRequest is canonical, and reads each of its parts at most once.
type parsedRequest struct {
	HTTPRequest
	loose       func() [][]string
	query, form func() (arguments.Pairs, error)
	json        func() (*arguments.Value, error)
}

func (r HTTPRequest) parse() (*parsedRequest, *Denial) {
	host, denial := checkDestination(r.Host, r.Port)
	if denial != nil {
		return nil, denial
	}
	method, err := canonicalMethod(r.Method)
	if err != nil || method == AnyMethod || r.Path.escaped == "" {
		return nil, &Denial{Code: CodeNotGranted, Reason: "the request has no valid method and path"}
	}
	r.Host, r.Method, r.HasQuery = host, method, r.HasQuery || r.Query != ""
	return &parsedRequest{
		HTTPRequest: r,
		loose:       sync.OnceValue(func() [][]string { return looseReadings(r.Path.strict[wholeReading].segments) }),
		query:       sync.OnceValues(func() (arguments.Pairs, error) { return arguments.ParsePairs(r.Query) }),
		form:        sync.OnceValues(r.Body.Form),
		json:        sync.OnceValues(r.Body.JSON),
	}, nil
}

func (r *parsedRequest) pairs(place string) (arguments.Pairs, error) {
	if place == inForm {
		return r.form()
	}
	return r.query()
}

// find looks for one argument among others that are unconstrained. One that
// belongs in the body is doubtful if the query has it, since servers merge the two.
func (r *parsedRequest) find(place, name string) (*arguments.Value, arguments.Presence, error) {
	steps := argumentName(place, name)
	if query, err := r.query(); err != nil || place != inQuery && query.Mentions(steps) {
		return nil, arguments.Doubtful, err
	}
	if place == inJSON {
		document, err := r.json()
		if err != nil {
			return nil, arguments.Doubtful, err
		}
		value, presence := document.Find(steps)
		return value, presence, nil
	}
	pairs, err := r.pairs(place)
	if err != nil {
		return nil, arguments.Doubtful, err
	}
	text, presence := pairs.Find(name)
	return &arguments.Value{Kind: arguments.String, Text: text}, presence, nil
}

// bodyMayMention reports false only for a body that was read, and holds nothing like the name.
func (r *parsedRequest) bodyMayMention(name arguments.Name) bool {
	if form, err := r.form(); err == nil {
		return form.Mentions(name)
	}
	document, err := r.json()
	_, nested := document.Find(name)
	_, flat := document.Find(arguments.Name{strings.Join(name, "")})
	return err != nil || nested != arguments.Absent || flat != arguments.Absent
}

func (r *parsedRequest) narrowestCapability() Capability {
	needs := Capability{Type: HTTP, Host: r.Host, Methods: []string{r.Method}, Paths: []string{narrowestPattern(r.Path, r.HasQuery)}}
	if !webPorts.include(r.Port) {
		needs.Ports = Ports{r.Port}
	}
	return needs
}
