package policy

import (
	"cmp"
	"encoding/base64"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/writ-sandbox/writ/internal/authority/document"
)

// Credential says where a secret comes from and how the gateway sends it. It
// never holds the value. Exactly one of Secret, Env and Token is set.
type Credential struct {
	Secret      string `json:"secret,omitempty"`
	Env         string `json:"env,omitempty"`
	Token       *Token `json:"token,omitempty"`
	Header      string `json:"header,omitempty"`
	Prefix      string `json:"prefix,omitempty"`
	Placeholder string `json:"placeholder,omitempty"` // a variable that gets a dummy value in the guest
	Basic       *Basic `json:"basic,omitempty"`
}

// Token has the broker mint a token that is limited to the step, in place of a secret.
type Token struct {
	Audience string `json:"audience"`
}

// Basic sends the value as the password of HTTP Basic authentication.
type Basic struct {
	User string `json:"user"`
}

const (
	defaultHeader    = "Authorization"
	maxAudienceBytes = 255
)

var (
	secretName   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	audience     = regexp.MustCompile(`^[!-~]+$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,254}$`)

	// transportHeaders frame or route a request, or end at the first hop.
	transportHeaders = []string{
		"Connection", "Content-Encoding", "Content-Length", "Expect", "Host", "Http2-Settings", "Keep-Alive",
		"Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	}
)

// IsSecretName reports whether a policy could name a secret so.
func IsSecretName(name string) bool { return secretName.MatchString(name) }

// CanCarryCredential is false for what is no header's name, and for a header that frames or routes a request.
func CanCarryCredential(header string) bool {
	return httpguts.ValidHeaderFieldName(header) && !slices.Contains(transportHeaders, textproto.CanonicalMIMEHeaderKey(header))
}

// HeaderFor returns the header that carries the credential's value.
func (c Credential) HeaderFor(value string) (name, headerValue string) {
	name = cmp.Or(c.Header, defaultHeader)
	if c.Basic != nil {
		return name, "Basic " + base64.StdEncoding.EncodeToString([]byte(c.Basic.User+":"+value))
	}
	return name, c.Prefix + value
}

// decodeCredential quotes no value in its errors, in case a secret was pasted
// where its name belongs.
func decodeCredential(n *document.Node) *Credential {
	n.OnlyFields([]string{"secret", "env", "token", "header", "prefix", "basic", "placeholder"})
	const variable = "the name of an environment variable: letters, digits and _"
	c := &Credential{
		Secret:      decodeMatching(n.Get("secret"), secretName, "the name of a secret: up to 63 letters, digits, . _ and -, starting with a letter or digit"),
		Env:         decodeMatching(n.Get("env"), variableName, variable),
		Placeholder: decodeMatching(n.Get("placeholder"), variableName, variable),
		Header:      decodeHeaderName(n.Get("header")),
		Prefix:      n.Get("prefix").Text(),
	}
	if sources := slices.DeleteFunc([]string{"secret", "env", "token"}, func(key string) bool { return !n.Get(key).Given() }); len(sources) != 1 {
		n.Failf("needs exactly one of secret, env and token")
	}
	if strings.ContainsFunc(c.Prefix, unicode.IsControl) {
		n.Get("prefix").Failf("must not have a line break or other control character")
	}
	if basic := n.Get("basic"); basic.Given() {
		c.Basic = decodeBasic(basic)
		if c.Prefix != "" {
			n.Get("prefix").Failf("cannot be combined with basic")
		}
	}
	if token := n.Get("token"); token.Given() {
		token.OnlyFields([]string{"audience"})
		c.Token = &Token{Audience: decodeMatching(token.Get("audience").Required(), audience, "printable ASCII with no space")}
		decodeShortText(token.Get("audience"), maxAudienceBytes)
		if c.Header == defaultHeader && c.Basic == nil {
			c.Prefix = cmp.Or(c.Prefix, "Bearer ")
		}
	}
	return c
}

func decodeMatching(n *document.Node, pattern *regexp.Regexp, description string) string {
	if n.Given() && !pattern.MatchString(n.Text()) {
		n.Failf("must be %s", description)
	}
	return n.Text()
}

func decodeHeaderName(n *document.Node) string {
	name := textproto.CanonicalMIMEHeaderKey(cmp.Or(n.Name(), defaultHeader))
	if !httpguts.ValidHeaderFieldName(name) {
		n.Failf("is not a valid header name")
	}
	if slices.Contains(transportHeaders, name) {
		n.Failf("%s frames or routes a request, so it cannot carry a credential", name)
	}
	return name
}

func decodeBasic(n *document.Node) *Basic {
	n.OnlyFields([]string{"user"})
	user := n.Get("user").Required()
	if strings.ContainsFunc(user.Text(), func(r rune) bool { return r == ':' || unicode.IsControl(r) }) {
		user.Failf("must not have a colon or a control character")
	}
	return &Basic{User: user.Text()}
}
