//go:build linux

package cli_test

// This verifier follows docs/ledger.md, to show that the page is enough. It may use only the standard library.

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

type jsonObject = map[string]any

// verifyByTheManual returns the run and the number of its entries. An error names the manual's rule.
func verifyByTheManual(export, jwks []byte) (run string, entries int, err error) {
	var (
		head     jsonObject
		headLine string
		prev     any // absent from the first line
	)
	for line := range bytes.SplitSeq(export, []byte("\n")) {
		if line = bytes.TrimSuffix(line, []byte("\r")); len(line) == 0 {
			continue
		}
		var entry jsonObject
		switch {
		case json.Unmarshal(line, &entry) != nil:
			return "", 0, errors.New("rule 1: a line is not a JSON object")
		case head != nil:
			return "", 0, errors.New("rule 4: a line follows the head")
		case entry["seq"] != float64(entries+1):
			return "", 0, errors.New("rule 2: seq")
		case entry["prev"] != prev:
			return "", 0, errors.New("rule 3: prev")
		case entry["kind"] == "head":
			head, headLine = entry, string(line)
		default:
			sum := sha256.Sum256(line)
			entries, prev = entries+1, hex.EncodeToString(sum[:])
		}
	}
	if head == nil {
		return "", 0, errors.New("rule 4: no head")
	}
	claims, err := signedClaims(fmt.Sprint(head["signature"]), jwks)
	if err != nil {
		return "", 0, fmt.Errorf("rule 5: %w", err)
	}
	signedAt, err := time.Parse(time.RFC3339, fmt.Sprint(head["time"]))
	if err != nil || head["run"] != claims.Run || entries != claims.Entries || prev != claims.Hash || !signedAt.Equal(time.Unix(claims.IAT, 0)) {
		return "", 0, errors.New("rule 6: the claims differ")
	}
	if headLine != fmt.Sprintf(`{"seq":%d,"kind":"head","time":"%s","prev":"%s","version":1,"run":"%s","signature":"%s"}`,
		entries+1, signedAt.UTC().Format(time.RFC3339), prev, claims.Run, head["signature"]) {
		return "", 0, errors.New("rule 7: the head has another spelling")
	}
	return claims.Run, entries, nil
}

type headClaims struct {
	Run, Hash string
	Entries   int
	IAT       int64
}

func signedClaims(token string, jwks []byte) (claims headClaims, err error) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return claims, errors.New("not a compact JWS")
	}
	decode := func(text string) []byte {
		data, decodeErr := base64.RawURLEncoding.DecodeString(text)
		err = errors.Join(err, decodeErr)
		return data
	}
	var (
		header struct{ Alg, Typ, Kid string }
		set    struct{ Keys []struct{ Kid, X string } }
	)
	rawHeader, rawClaims, signature := decode(parts[0]), decode(parts[1]), decode(parts[2])
	if err = errors.Join(err, json.Unmarshal(rawHeader, &header), json.Unmarshal(rawClaims, &claims), json.Unmarshal(jwks, &set)); err != nil {
		return claims, err
	}
	if header.Alg != "EdDSA" || header.Typ != "writ-ledger-head-v1+jwt" {
		return claims, errors.New("not the signature of a head")
	}
	for _, key := range set.Keys {
		if key.Kid == header.Kid && ed25519.Verify(decode(key.X), []byte(parts[0]+"."+parts[1]), signature) {
			return claims, err
		}
	}
	return claims, errors.New("no key signed it")
}
