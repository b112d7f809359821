package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

// print writes a value under --json, and otherwise a line.
func (a *app) print(value any, line string) {
	if a.asJSON {
		a.out.JSON(value)
	} else {
		a.out.Linef("%s", line)
	}
}

// printRows writes a value under --json, and otherwise a table.
func (a *app) printRows(value any, rows [][]string) {
	if a.asJSON {
		a.out.JSON(value)
	} else {
		a.out.Table(rows)
	}
}

// printList takes the columns' names as one string of words.
func printList[T any](a *app, list client.List[T], columns string, row func(T) []string) {
	rows := [][]string{strings.Fields(columns)}
	for _, item := range list.Items {
		rows = append(rows, row(item))
	}
	a.printRows(client.List[T]{Items: append([]T{}, list.Items...)}, rows)
}

func allPages[T any](fetch func(client.Page) (client.List[T], error)) (client.List[T], error) {
	var all client.List[T]
	for page := (client.Page{}); ; {
		list, err := fetch(page)
		all.Items = append(all.Items, list.Items...)
		if err != nil || list.Next == "" {
			return all, err
		}
		page.After = list.Next
	}
}

// deleteCommand goes on past a failure, as rm does.
func (a *app) deleteCommand(argument, summary string, remove func(*client.Client, context.Context, string) error) *cobra.Command {
	return a.remote("delete "+argument+"...", summary, func(ctx context.Context, c *client.Client, names []string) error {
		var failures []error
		for _, name := range names {
			if err := remove(c, ctx, name); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", name, err))
			}
		}
		if a.asJSON && failures == nil {
			a.out.JSON(map[string][]string{"deleted": names})
		}
		return errors.Join(failures...)
	})
}
