package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/golang-jwt/jwt/v5"
	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

func (a *app) verifyCommand() *cobra.Command {
	var (
		keyFile string
		last    bool
	)
	command := a.leaf("verify [FILE|RUN]", "Check that an export is whole and signed", func(ctx context.Context, args []string) error {
		name, export, err := a.openOneLedger(ctx, args, last)
		if err != nil {
			return err
		}
		defer export.Close()
		if last {
			keyFile = cmp.Or(keyFile, a.privateKeysFile())
		}
		keys, source, err := a.ledgerKeys(ctx, keyFile)
		if err != nil {
			return err
		}
		verified, err := ledger.Verify(asUTF8(export), keys)
		if errors.Is(err, jwt.ErrTokenUnverifiable) {
			return withHint(fmt.Errorf("%s: no key of %s signed its head", name, source), "--key names another JWK set%s", a.privateKeysAdvice(source))
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		a.print(verified, fmt.Sprintf("run %s is whole: %d entries, signed at %s by a key of %s",
			verified.Run, verified.Entries, display.Time(verified.SignedAt), source))
		return nil
	})
	command.Long = command.Short + `: against --key, or else the server's published keys.
With --last, or if neither WRIT_URL nor WRIT_KEY is set, the keys are those of this user's writ run.
The chain is over the bytes of each line, so an export that was reformatted, as by jq, counts as edited.`
	command.Flags().Var(flagValue(&keyFile, "FILE", parseName), "key", "a JWK set to check against")
	addLastFlag(command, &last)
	return command
}

// ledgerKeys also says where the keys came from.
func (a *app) ledgerKeys(ctx context.Context, file string) (signing.KeySet, string, error) {
	if file == "" && os.Getenv("WRIT_URL") == "" && os.Getenv("WRIT_KEY") == "" {
		file = a.privateKeysFile()
	}
	if file != "" {
		keys, _, err := readDocument(a, file, parseKeys)
		return keys, file, err
	}
	c, err := connectWithoutKey()
	if err != nil {
		return nil, "", err
	}
	published, err := c.PublishedKeys(ctx)
	if err != nil {
		return nil, "", err
	}
	keys, err := parseKeys(published)
	return keys, serverURL(), err
}

// privateKeysFile is "" unless writ run has been used here.
func (a *app) privateKeysFile() string {
	dir, err := a.Machine.PrivateLedgerDir()
	file := filepath.Join(dir, "keys.json")
	if _, statErr := os.Stat(file); err != nil || statErr != nil {
		return ""
	}
	return file
}

func (a *app) privateKeysAdvice(tried string) string {
	if file := a.privateKeysFile(); file != "" && file != tried {
		return "; that of your writ run is " + file
	}
	return ", such as a server's /.well-known/jwks.json"
}

func parseKeys(text []byte) (keys signing.KeySet, err error) {
	if text, err = io.ReadAll(asUTF8(bytes.NewReader(text))); err == nil {
		err = json.Unmarshal(text, &keys)
	}
	if err != nil {
		return nil, fmt.Errorf("not a JWK set: %w", err)
	}
	if len(keys) == 0 {
		return nil, errors.New("not a JWK set: it has no keys")
	}
	return keys, nil
}
