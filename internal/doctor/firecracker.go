package doctor

import "errors"

// Firecracker is what has been found of it. An error stands in for what is missing or unfit.
type Firecracker struct {
	// Absent is set if there is none on PATH and none has been named. Nothing else is looked at then.
	Absent bool
	// Named is set if WRIT_FIRECRACKER is, which shows that it is wanted.
	Named                                        bool
	Version, Tested, Jailer, Kernel              string
	ProgramErr, JailerErr, KernelErr, DevicesErr error
}

// firecracker only warns unless it is wanted, since gVisor needs none of this.
func (m Machine) firecracker() []Finding {
	f := m.Firecracker
	if f == nil {
		return nil
	}
	if f.Absent {
		return []Finding{{"firecracker", OK, "there is none; only --substrate firecracker needs it, and KVM", ""}}
	}
	check := func(name string, err error, detail, remedy string) Finding {
		switch {
		case err == nil:
			return Finding{name, OK, detail, ""}
		case f.Named:
			return Finding{name, Failed, err.Error(), remedy}
		}
		return Finding{name, Warning, err.Error(), remedy}
	}
	release := "install the static firecracker and jailer of release " + f.Tested + " side by side, and set WRIT_FIRECRACKER"
	program := check("firecracker", f.ProgramErr, "version "+f.Version, release)
	if f.ProgramErr == nil && f.Version != f.Tested {
		program = Finding{"firecracker", Warning, "version " + f.Version + ", and Writ has been tested only with " + f.Tested, release}
	}
	findings := []Finding{program}
	if m.IsRoot && f.ProgramErr == nil {
		findings = append(findings, check("jailer", f.JailerErr, f.Jailer, release))
	}
	return append(findings,
		check("kvm", f.DevicesErr, "/dev/kvm and /dev/net/tun can be used", "use a machine with hardware virtualisation, load kvm and tun, and join the group kvm"),
		check("guest kernel", f.KernelErr, f.Kernel, "writ kernel prepare --help says how"),
	)
}

// usable is whether a virtual machine is worth trying.
func (f *Firecracker) usable() bool {
	return f != nil && !f.Absent && errors.Join(f.ProgramErr, f.JailerErr, f.KernelErr, f.DevicesErr) == nil
}

func (m Machine) microVM() Finding {
	const check = "microVM"
	if err := m.Try(RunMicroVM); err != nil {
		return Finding{check, Failed, err.Error(), ""}
	}
	return Finding{check, OK, "one started, and ran true", ""}
}
