package e2b

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/writ-sandbox/writ/internal/control/access"
)

// signersPace spaces the readings of the tokens, which anybody can ask for with a wrong signature.
const signersPace = 100 * time.Millisecond

// signers are the tokens that a URL may have been signed with. It names no key, and on a single port no sandbox.
type signers struct {
	latest  atomic.Pointer[reading]
	reading singleflight.Group
}

type reading struct {
	began time.Time
	held  []access.Held
}

// signer finds the token that a URL was signed with, which may since have ended.
func (d *door) signer(r *http.Request, sandbox string) (access.Held, error) {
	query, operation, arrived := r.URL.Query(), "write", time.Now()
	if r.Method != http.MethodPost {
		operation = "read"
	}
	path, user, expiry, signature := query.Get("path"), query.Get("username"), query.Get("signature_expiration"), query.Get("signature")
	if seconds, err := strconv.ParseInt(expiry, 10, 64); expiry != "" && (err != nil || seconds < arrived.Unix()) {
		return access.Held{}, &problem{Code: http.StatusUnauthorized, Message: "signature is already expired"}
	}
	const longestPath = 4096
	if signature == "" || len(path)+len(user) > longestPath {
		return access.Held{}, access.ErrBadToken
	}
	signs := func(held access.Held) bool {
		if sandbox != "" && sandbox != held.Sandbox {
			return false
		}
		sum := sha256.Sum256([]byte(strings.TrimSuffix(strings.Join([]string{path, operation, user, held.Token, expiry}, ":"), ":")))
		return hmac.Equal([]byte(signature), []byte("v1_"+base64.RawStdEncoding.EncodeToString(sum[:])))
	}
	for {
		if known := d.signers.latest.Load(); known != nil {
			if at := slices.IndexFunc(known.held, signs); at >= 0 {
				return known.held[at], nil
			} else if known.began.After(arrived) {
				return access.Held{}, access.ErrBadToken
			}
		}
		if err := d.signers.read(d.Sandboxes.Life, d.Tokens); err != nil {
			return access.Held{}, err
		}
	}
}

func (s *signers) read(ctx context.Context, tokens access.Tokens) error {
	_, err, _ := s.reading.Do("", func() (any, error) {
		if known := s.latest.Load(); known != nil {
			time.Sleep(signersPace - time.Since(known.began))
		}
		began := time.Now()
		held, err := tokens.Live(ctx)
		if err == nil {
			s.latest.Store(&reading{began, held})
		}
		return nil, err
	})
	return err
}
