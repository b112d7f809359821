package rest

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/api/passage"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// OfPort are the parameters that name a port.
type OfPort struct {
	ID   string `path:"id"`
	Port int    `path:"port" minimum:"1" maximum:"65535"`
}

func (p OfPort) address() ports.Address { return ports.Address{Sandbox: p.ID, Port: p.Port} }

func (d door) portRoutes() {
	const port = "/v1/sandboxes/{id}/ports/{port}"
	serve(d, operation{route: "GET " + port, id: "get-port", summary: "Say where a port is reached, and by whom"},
		func(x exchange, in *OfPort) (client.ServicePort, error) {
			sandbox, err := d.Sandboxes.Find(x, x.caller, in.ID)
			return client.ServicePort{URL: d.portsURL.URL(in.address()), Public: slices.Contains(sandbox.PublicPorts, in.Port)}, err
		})
	serve(d, operation{route: "PUT " + port, id: "share-port", summary: "Make a port public, or private again", body: client.Sharing{}},
		func(x exchange, in *OfPort) (client.ServicePort, error) {
			public, err := decode(x, maxBody, func(n *document.Node) bool {
				n.Required().OnlyFields([]string{"public"})
				return n.Get("public").Required().Bool()
			})
			if err == nil {
				err = d.Ports.Share(x, x.caller, in.address(), public)
			}
			return client.ServicePort{URL: d.portsURL.URL(in.address()), Public: public}, err
		})
	serve(d, operation{route: "POST " + port + "/tokens", id: "create-port-token", summary: "Make a token for one port", status: http.StatusCreated, body: client.PortTokenRequest{}},
		func(x exchange, in *OfPort) (client.PortToken, error) {
			ttl, err := decode(x, maxBody, decodeTTL)
			if err != nil {
				return client.PortToken{}, err
			}
			token, expiresAt, err := d.Ports.NewToken(x, x.caller, in.address(), time.Duration(ttl)*time.Second)
			return client.PortToken{Token: token, URL: d.portsURL.URL(in.address()) + "/?" + passage.TokenName + "=" + token, ExpiresAt: expiresAt}, err
		})
	serveStream(d, operation{route: "POST " + port + "/connect", id: "connect-port", summary: "Become a TCP connection to a port, with Upgrade: " + relay.TunnelProtocol},
		bytesBody{}, func(x exchange, in *OfPort, _ *stream) error {
			if x.request.Header.Get("Upgrade") != relay.TunnelProtocol {
				return fault.New(fault.Invalid, "this call needs the headers Connection: Upgrade and Upgrade: %s", relay.TunnelProtocol)
			}
			return d.Ports.Connect(x, x.caller, in.address(), grant.TCP, func(ctx context.Context, guest relay.Tunnel, _ store.Ingress) {
				if caller, err := relay.AcceptTunnel(x.response); err == nil {
					relay.Splice(ctx, caller, guest)
				}
			})
		})
}
