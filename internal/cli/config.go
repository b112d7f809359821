package cli

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/writ-sandbox/writ/internal/authority/document"
)

const maxConfigBytes = 64 << 10

// configFlag lets a file set the flags that the command line does not. If the file is another command's, it may have that one's too.
func (a *app) configFlag(command *cobra.Command, of func() *cobra.Command) {
	var file string
	command.Flags().Var(flagValue(&file, "FILE", parseName), "config", "YAML or JSON with these flags' names and values; the command line takes precedence")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		if file == "" {
			return nil
		}
		owner := command
		if of != nil {
			owner = of()
		}
		_, _, err := readDocument(a, file, func(text []byte) (struct{}, error) {
			return document.Read(text, maxConfigBytes, func(root *document.Node) struct{} {
				configure(command.Flags(), owner.Flags(), root, filepath.Dir(file))
				return struct{}{}
			})
		})
		return err
	}
}

func configure(flags, known *pflag.FlagSet, root *document.Node, dir string) {
	var names []string
	known.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"config", "help", "json"}, flag.Name) {
			names = append(names, flag.Name)
		}
	})
	root.OnlyFields(names)
	for _, setting := range root.Entries(document.MaxKeys) {
		flag := flags.Lookup(setting.Key())
		if setting.IsNull() {
			setting.Failf("has no value; leave it out to get the default")
		}
		if flag == nil || flag.Changed {
			continue
		}
		values := []*document.Node{setting}
		if _, repeats := flag.Value.(pflag.SliceValue); repeats && !setting.IsScalar() {
			values = setting.Items(document.MaxKeys)
		}
		for _, value := range values {
			text := value.Required().Text()
			if isPath(flag, text) && !filepath.IsAbs(text) {
				text = filepath.Join(dir, text)
			}
			if strings.HasPrefix(value.Text(), "~") {
				value.Failf("no shell reads this file, so ~ stands for nothing; write the whole path")
			} else if err := flag.Value.Set(text); err != nil {
				value.Failf("%v", err)
			}
		}
	}
}

func isPath(flag *pflag.Flag, text string) bool {
	kind := flag.Value.Type()
	return text != "" && (kind == "FILE" || kind == "DIR" || (kind == placeKind && !strings.Contains(text, "://")))
}
