package mcpserver

import (
	"context"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Path is where streamable HTTP is served.
const Path = "/mcp"

const headerPatience = 10 * time.Second

// ServeStreamable serves every client that has the key, until the server ends.
func (s *Server) ServeStreamable(listener net.Listener, key string) error {
	// The SDK's handler stops DNS rebinding: on loopback it refuses a Host that is not loopback's.
	// The sandbox is the only state, so there are no sessions to keep or leak.
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.protocol },
		&mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
	routes := http.NewServeMux()
	routes.Handle(Path, http.NewCrossOriginProtection().Handler(requireKey(key, handler)))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: headerPatience, BaseContext: func(net.Listener) context.Context { return s.life }}
	defer context.AfterFunc(s.life, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func requireKey(key string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(given), []byte(key)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send the key of writ mcp as Authorization: Bearer KEY", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
