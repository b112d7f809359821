package doctor

import (
	"errors"
	"testing"
)

func TestWhatFirecrackerLacksFailsOnlyIfItIsWanted(t *testing.T) {
	lack := errors.New("lacking")
	for want, found := range map[string]Firecracker{
		"ok firecracker,": {Absent: true},
		"ok firecracker,ok jailer,ok kvm,ok guest kernel,usable":      {},
		"warning firecracker,ok jailer,ok kvm,ok guest kernel,usable": {Version: "9"},
		"ok firecracker,ok jailer,warning kvm,ok guest kernel,":       {DevicesErr: lack},
		"ok firecracker,failed jailer,ok kvm,failed guest kernel,":    {Named: true, JailerErr: lack, KernelErr: lack},
		"failed firecracker,ok kvm,ok guest kernel,":                  {Named: true, ProgramErr: lack},
	} {
		got := ""
		for _, finding := range (Machine{IsRoot: true, Firecracker: &found}).firecracker() {
			got += finding.Status + " " + finding.Check + ","
		}
		if found.usable() {
			got += "usable"
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
