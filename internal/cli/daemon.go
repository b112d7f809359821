package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
)

// daemonFlags gives a command that runs for long its log, which is ready when it starts, and a configuration file.
func (a *app) daemonFlags(command *cobra.Command, log **slog.Logger) {
	var format string
	var level slog.Level
	command.Flags().Var(flagValue(&format, "FORMAT", func(text string) (string, error) {
		if text != "text" && text != "json" {
			return "", errors.New("it must be text or json")
		}
		return text, nil
	}), "log-format", "text (default) or json")
	command.Flags().Var(flagValue(&level, "LEVEL", func(text string) (level slog.Level, err error) {
		if level.UnmarshalText([]byte(text)) != nil {
			err = errors.New("it must be debug, info, warn or error")
		}
		return level, err
	}), "log-level", "debug, info (default), warn or error")
	a.configFlag(command, nil)
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if *log = newLog(a.Stderr, format == "json", level); format == "json" {
			a.jsonLog = *log
		}
		return run(command, args)
	}
}

// credential finds Writ's keys and tokens, and a URL's password or query, in what a library or a guest has put in an error.
var credential = regexp.MustCompile(`e2b_[0-9a-f]{40}|writ_join1_[\w-]+|key[a-z0-9]+\.[0-9a-f]{64}|eyJ[\w-]+\.[\w-]+\.[\w-]+|(://)[^/\s"@]+(@)|(://[^\s"?]+\?)[^\s"]+`)

func newLog(to io.Writer, asJSON bool, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if _, isError := attr.Value.Any().(error); isError || attr.Value.Kind() == slog.KindString {
			attr.Value = slog.StringValue(credential.ReplaceAllString(fmt.Sprint(attr.Value.Any()), "${1}${3}[withheld]${2}"))
		}
		return attr
	}}
	if asJSON {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}

// sayReady tells systemd, if that has started the process.
func sayReady(log *slog.Logger) {
	if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
		log.Warn("systemd cannot be told of the start", "error", err)
	}
}
