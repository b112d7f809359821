package gateway

import (
	"maps"
	"net/http"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// overrideHeaders make some servers act on another method, URL or host than
// the one that was checked. So do all that start with forwardedPrefix.
var overrideHeaders = map[string]bool{
	"x-http-method-override": true,
	"x-http-method":          true,
	"x-method-override":      true,
	"x-original-method":      true,
	"x-original-url":         true,
	"x-original-uri":         true,
	"x-override-url":         true,
	"x-rewrite-url":          true,
	"x-http-destinationurl":  true,
	"x-envoy-original-path":  true,
	"x-original-host":        true,
	"x-http-host-override":   true,
	"x-host":                 true,
	"forwarded":              true,
	"proxy":                  true, // CGI turns it into HTTP_PROXY.
}

const forwardedPrefix = "x-forwarded-"

// foldHeader spells a name as CGI and its heirs read it, to which all punctuation is alike.
func foldHeader(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case 'A' <= r && r <= 'Z':
			return r - 'A' + 'a'
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
			return r
		}
		return '-'
	}, name)
}

func checkHeaders(header http.Header) *capability.Denial {
	for name := range header {
		folded := foldHeader(name)
		refused := overrideHeaders[folded] || strings.HasPrefix(folded, forwardedPrefix)
		// net/http acts on these, but only in their proper spelling.
		if folded == "content-length" || folded == "transfer-encoding" {
			refused = !strings.EqualFold(name, folded)
		}
		if refused {
			return deny(CodeHeaderRefused, "the header "+name+" could make the upstream read another request than the one checked")
		}
	}
	return nil
}

// setHeader leaves the value as the only one that the upstream could read under its name.
func setHeader(out *http.Request, header, value string) {
	folded := foldHeader(header)
	shadows := func(name string, _ []string) bool { return foldHeader(name) == folded }
	maps.DeleteFunc(out.Header, shadows)
	maps.DeleteFunc(out.Trailer, shadows)
	out.Header.Set(header, value)
}
