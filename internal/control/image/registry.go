package image

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/writ-sandbox/writ/internal/authority/address"
)

// Access is what a pull may use.
type Access struct {
	// Machine lends it this machine's Docker credentials, proxy and private addresses.
	Machine bool
	// Username and Password are for the image's registry alone.
	Username, Password string
}

var (
	platform   = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	errPrivate = errors.New("only an administrator of tenant default may pull from a private address")
)

// publicOnly checks the address really dialled, so that no name, redirect or token service leads elsewhere.
var publicOnly = &http.Transport{
	TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: time.Minute, IdleConnTimeout: time.Minute,
	DialContext: (&net.Dialer{Timeout: 30 * time.Second, Control: func(_, dialled string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(dialled); err != nil || !address.Public(to.Addr()) {
			return errPrivate
		}
		return nil
	}}).DialContext,
}

// FromRegistry reads an image's manifest. The source can be used until ctx ends.
func FromRegistry(ctx context.Context, reference string, access Access) (Source, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return Source{}, err
	}
	options := []remote.Option{remote.WithContext(ctx), remote.WithPlatform(platform), remote.WithUserAgent("writ")}
	if !access.Machine {
		options = append(options, remote.WithTransport(publicOnly))
	}
	if access.Username != "" || access.Password != "" {
		options = append(options, remote.WithAuth(&authn.Basic{Username: access.Username, Password: access.Password}))
	} else if access.Machine {
		options = append(options, remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}
	found, err := remote.Image(parsed, options...)
	if err != nil {
		return Source{}, err
	}
	manifest, err := found.Manifest()
	if err != nil {
		return Source{}, err
	}
	if manifest.Config.Size < 0 || manifest.Config.Size > maxDocument {
		return Source{}, errors.New("the image's configuration is too large")
	}
	source := Source{ID: manifest.Config.Digest.String(), config: found.RawConfigFile}
	for _, described := range manifest.Layers {
		source.layers = append(source.layers, layer{described.Size, func() (io.ReadCloser, error) {
			blob, err := found.LayerByDigest(described.Digest)
			if err != nil {
				return nil, err
			}
			return blob.Compressed()
		}})
	}
	return source, nil
}
