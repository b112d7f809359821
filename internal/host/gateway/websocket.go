package gateway

import (
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

var errNotWebSocket = errors.New("the upstream switched to a protocol that is not a WebSocket")

// readUpgrade allows only a WebSocket handshake. Any other upgrade would carry requests that nobody checks.
func readUpgrade(r *http.Request) (webSocket bool, denial *capability.Denial) {
	offer := strings.ToLower(strings.Join(r.Header["Upgrade"], ","))
	switch offer {
	case "", "h2c": // Java offers h2c by default, and carries on when it is ignored.
		return false, nil
	case "websocket":
		if r.Method == http.MethodGet && r.ProtoAtLeast(1, 1) && r.ContentLength == 0 &&
			httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") &&
			r.Header.Get("Sec-Websocket-Key") != "" {
			return true, nil
		}
		return false, deny(CodeUpgradeRefused, "the WebSocket handshake is malformed")
	}
	return false, deny(CodeUpgradeRefused, "a connection may be upgraded only to a WebSocket")
}

// acceptsWebSocket reports whether a 101 proves that the upstream understood the handshake (RFC 6455).
func acceptsWebSocket(response *http.Response, key string) bool {
	digest := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	return strings.EqualFold(response.Header.Get("Upgrade"), "websocket") &&
		response.Header.Get("Sec-Websocket-Accept") == base64.StdEncoding.EncodeToString(digest[:])
}
