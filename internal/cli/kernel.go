package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

// Kernel is one that has been prepared for Firecracker's guests.
type Kernel struct {
	Dir     string `json:"dir"`
	Release string `json:"release"`
}

func (a *app) kernelCommand() *cobra.Command {
	prepare := a.leaf("prepare PACKAGE.deb", "Make a guest kernel and initramfs from Debian's package", func(ctx context.Context, args []string) error {
		kernel, err := a.Machine.PrepareKernel(ctx, args[0])
		if err == nil {
			a.print(kernel, fmt.Sprintf("Prepared Linux %s in %s", kernel.Release, kernel.Dir))
		}
		return err
	})
	prepare.Long = prepare.Short + ".\n\nThey go to WRIT_KERNEL, by default ~/.cache/writ/kernel, where workers look for them."
	prepare.Example = `  apt-get download "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ { print $2; exit }')"
  writ kernel prepare linux-image-*.deb`
	return group("kernel", "Prepare the kernel that guests boot under Firecracker", prepare)
}
