package ledger

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/writ-sandbox/writ/internal/authority/signing"
)

const (
	// MaxLine bounds one entry. The largest holds a whole policy.
	MaxLine = 16 << 20

	headType = "writ-ledger-head-v1+jwt"
)

// Tip is the end of a chain. Its zero value is the empty chain.
type Tip struct {
	Seq  int64
	Hash string
}

// Append links the entry to the chain, advances the tip, and returns the line to keep, without a newline.
func (t *Tip) Append(entry Entry) ([]byte, error) {
	entry.Seq, entry.Prev, entry.Time = t.Seq+1, t.Hash, entry.Time.UTC()
	line, err := json.Marshal(entry)
	if err != nil {
		return nil, err
	}
	t.advance(line)
	return line, nil
}

func (t *Tip) advance(line []byte) {
	sum := sha256.Sum256(line)
	t.Seq, t.Hash = t.Seq+1, hex.EncodeToString(sum[:])
}

type headClaims struct {
	Run     string `json:"run"`
	Entries int64  `json:"entries"`
	Hash    string `json:"hash"`
	jwt.RegisteredClaims
}

// SignHead returns the line that closes an export of the chain up to tip.
func SignHead(key signing.Key, run string, tip Tip, now time.Time) ([]byte, error) {
	signature, err := key.Sign(headType, headClaims{run, tip.Seq, tip.Hash, jwt.RegisteredClaims{IssuedAt: jwt.NewNumericDate(now)}})
	if err != nil {
		return nil, err
	}
	return headLine(run, tip, now, signature)
}

func headLine(run string, tip Tip, now time.Time, signature string) ([]byte, error) {
	return tip.Append(Entry{Kind: Head, Time: now.Truncate(time.Second), Version: Version, Run: run, Signature: signature})
}

// Verified describes an export that is whole and signed.
type Verified struct {
	Run      string    `json:"run"`
	Entries  int64     `json:"entries"`
	SignedAt time.Time `json:"signed_at"`
}

// link is what verification reads of a line, so that entries of later versions still verify.
type link struct {
	Seq       int64     `json:"seq"`
	Kind      Kind      `json:"kind"`
	Time      time.Time `json:"time"`
	Prev      string    `json:"prev"`
	Run       string    `json:"run"`
	Signature string    `json:"signature"`
}

// Verify checks an export against the ledger's public keys, one line at a time.
func Verify(export io.Reader, keys signing.KeySet) (Verified, error) {
	var (
		tip      Tip
		verified *Verified
	)
	lines := bufio.NewScanner(export)
	lines.Buffer(nil, MaxLine)
	for number := 1; lines.Scan(); number++ {
		if len(lines.Bytes()) == 0 {
			continue
		}
		var entry link
		switch err := json.Unmarshal(lines.Bytes(), &entry); {
		case verified != nil:
			return Verified{}, fmt.Errorf("line %d: an entry follows the signed head", number)
		case err != nil:
			return Verified{}, fmt.Errorf("line %d: not a ledger entry: %w", number, err)
		case entry.Seq != tip.Seq+1:
			return Verified{}, fmt.Errorf("line %d: entry %d stands where %d belongs: entries were removed or reordered", number, entry.Seq, tip.Seq+1)
		case entry.Prev != tip.Hash:
			return Verified{}, fmt.Errorf("line %d: the chain breaks: this entry or the one before it was edited", number)
		case entry.Kind != Head:
			tip.advance(lines.Bytes())
			continue
		}
		if err := verifyHead(lines.Bytes(), entry, tip, keys); err != nil {
			return Verified{}, fmt.Errorf("line %d: %w", number, err)
		}
		verified = &Verified{Run: entry.Run, Entries: tip.Seq, SignedAt: entry.Time}
	}
	if err := lines.Err(); err != nil {
		return Verified{}, err
	}
	if verified == nil {
		return Verified{}, errors.New("the export lacks its signed head: it was cut off")
	}
	return *verified, nil
}

func verifyHead(line []byte, head link, tip Tip, keys signing.KeySet) error {
	var signed headClaims
	if err := keys.Verify(headType, head.Signature, &signed); err != nil {
		return fmt.Errorf("the head's signature is bad: %w", err)
	}
	if signed.Run != head.Run || signed.Entries != tip.Seq || signed.Hash != tip.Hash ||
		signed.IssuedAt == nil || !signed.IssuedAt.Equal(head.Time) {
		return errors.New("the head was signed for other entries")
	}
	// No hash covers the head's own bytes, so it may have only one spelling.
	if want, err := headLine(head.Run, tip, head.Time, head.Signature); err != nil || !bytes.Equal(line, want) {
		return errors.New("the head was edited")
	}
	return nil
}
