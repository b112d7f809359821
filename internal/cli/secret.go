package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/relay"
)

const maxSecretBytes = 64 << 10

func (a *app) secretCommand() *cobra.Command {
	return group("secret", "Store the credentials that the gateway adds to requests",
		a.remote("put NAME", "Store a secret, from standard input or a hidden prompt", a.putSecret),
		a.remote("list", "List secrets, without their values", a.listSecrets),
		a.deleteCommand("NAME", "Remove secrets", (*client.Client).DeleteSecret))
}

func (a *app) putSecret(ctx context.Context, c *client.Client, args []string) error {
	value, err := a.readSecret(ctx)
	if line, isLine := strings.CutSuffix(value, "\n"); isLine {
		value = strings.TrimSuffix(line, "\r")
	}
	switch {
	case err != nil:
		return err
	case value == "":
		return errors.New("the value is empty, so nothing was stored")
	case !utf8.ValidString(value):
		return errors.New("the value is not UTF-8, so nothing was stored")
	}
	stored, err := c.PutSecret(ctx, args[0], value)
	if err == nil {
		a.print(stored, "secret "+stored.Name+" is stored")
	}
	return err
}

func (a *app) readSecret(ctx context.Context) (string, error) {
	if fd, isTerminal := relay.TerminalFD(a.Stdin); isTerminal {
		return a.promptHidden(ctx, fd, "Value (not shown): ")
	}
	value, err := io.ReadAll(io.LimitReader(a.Stdin, maxSecretBytes+1))
	if len(value) > maxSecretBytes {
		return "", fmt.Errorf("the value is larger than %d KiB", maxSecretBytes>>10)
	}
	return string(value), err
}

// promptHidden turns echo off before the prompt shows, and on again however it ends.
func (a *app) promptHidden(ctx context.Context, fd int, prompt string) (string, error) {
	ctx, signals := relay.CatchSignals(ctx)
	defer signals.Release()
	saved, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, saved) //nolint:errcheck // it may have hung up
	typed := make(chan string, 1)
	go func() {
		// Ctrl-C and Ctrl-D give an error and an empty line, which is refused.
		line, _ := term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{a.Stdin, a.Stderr}, "").ReadPassword(prompt)
		typed <- line
	}()
	select {
	case line := <-typed:
		if len(line) >= maxTypedBytes {
			return "", errors.New("the value is too long to type: pass it on standard input")
		}
		return line, nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// maxTypedBytes is where a terminal starts to drop what is typed.
const maxTypedBytes = 4095

func (a *app) listSecrets(ctx context.Context, c *client.Client, _ []string) error {
	list, err := c.Secrets(ctx)
	if err == nil {
		printList(a, list, "NAME UPDATED", func(s client.Secret) []string { return []string{s.Name, display.Time(s.UpdatedAt)} })
	}
	return err
}
