package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

func (a *app) quotaCommand() *cobra.Command {
	return group("quota", "Bound what a tenant may take",
		a.remote("show [TENANT]", "Print a tenant's quota, and its use", a.showQuota),
		a.setQuotaCommand(),
		a.deleteCommand("TENANT", "Give tenants the standard quota again", (*client.Client).DeleteQuota))
}

func (a *app) showQuota(ctx context.Context, c *client.Client, args []string) error {
	if len(args) == 0 {
		me, err := c.Me(ctx)
		if args = []string{me.Tenant}; err != nil {
			return err
		}
	}
	return a.printQuota(c.Quota(ctx, args[0]))
}

func (a *app) printQuota(status client.TenantQuota, err error) error {
	row := func(name string, limit int64, used any) []string {
		if limit == 0 {
			return []string{name, noLimit, fmt.Sprint(used)}
		}
		return []string{name, fmt.Sprint(limit), fmt.Sprint(used)}
	}
	if quota, used := status.Quota, status.Used; err == nil {
		a.printRows(status, [][]string{
			{"QUOTA", "LIMIT", "USED"}, row("calls a second", quota.RequestsPerSecond, ""), row("open calls", quota.Calls, ""),
			row("running sandboxes", quota.Sandboxes, used.Sandboxes), row("memory, MB", quota.MemoryMB, used.MemoryMB), row("storage, MB", quota.StorageMB, used.StorageMB),
		})
	}
	return err
}

const noLimit = "none"

func (a *app) setQuotaCommand() *cobra.Command {
	var given client.Quota
	var command *cobra.Command
	fields := func(q *client.Quota) map[string]*int64 {
		return map[string]*int64{"rate": &q.RequestsPerSecond, "calls": &q.Calls, "sandboxes": &q.Sandboxes, "memory": &q.MemoryMB, "storage": &q.StorageMB}
	}
	command = a.remote("set TENANT", "Change the limits that are given; none lifts one", func(ctx context.Context, c *client.Client, args []string) error {
		status, err := c.Quota(ctx, args[0])
		if err != nil {
			return err
		}
		for name, field := range fields(&status.Quota) {
			if command.Flags().Changed(name) {
				*field = *fields(&given)[name]
			}
		}
		return a.printQuota(c.SetQuota(ctx, args[0], status.Quota))
	})
	flag := func(name, kind string, parse func(string) (int64, error), usage string) {
		command.Flags().Var(flagValue(fields(&given)[name], kind, func(text string) (int64, error) {
			if text == noLimit {
				return 0, nil
			}
			return parse(text)
		}), name, usage)
	}
	flag("rate", "N", parseCount, "calls a second")
	flag("calls", "N", parseCount, "calls and streams that are open at once")
	flag("sandboxes", "N", parseCount, "sandboxes that are not paused")
	flag("memory", "SIZE", parseMegabytes, "the memory limits of those together")
	flag("storage", "SIZE", parseMegabytes, "snapshots, images and uploads")
	return command
}
