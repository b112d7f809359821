package main

// Each of these has a test in test/e2e that fails without it, except those from the poller's on, which make bench shows.
var mends = []mend{
	// Once a directory has been renamed out from under a bind mount, ".." would
	// lead from it to the whole file system, with that mount's flags. Linux refuses this too.
	{"vfs/resolving_path.go", "CheckRoot(ctx context.Context, d *Dentry) (bool, error) {", `
	if !rp.mount.fs.impl.IsDescendant(VirtualDentry{rp.mount, rp.mount.root}, VirtualDentry{rp.mount, d}) {
		return false, linuxerr.ENOENT
	}`},

	// A directory's descriptor that a step has passed to another process must die with the step's mounts.
	{"vfs/resolving_path.go", "CheckMount(ctx context.Context, d *Dentry) error {", `
	if rp.mount.umounted {
		return linuxerr.ENOENT
	}`},
	{"vfs/mount.go", "CheckBeginWrite() error {", `
	if mnt.umounted {
		return linuxerr.EROFS
	}`},
	// A descriptor of the namespace itself would keep those mounts alive.
	{"fsimpl/proc/task_files.go", "func (s *namespaceSymlink) Getlink(ctx context.Context, mnt *vfs.Mount) (vfs.VirtualDentry, string, error) {", `
	if s.nsType == linux.CLONE_NEWNS && !auth.CredentialsFromContext(ctx).HasRootCapability(linux.CAP_SYS_ADMIN) {
		return vfs.VirtualDentry{}, "", linuxerr.EACCES
	}`},

	// When the machine replaces a file, as editors do, the mount that forbids it must stay.
	{"vfs/dentry.go", "", `
// IsMountPoint also tells writ-host that it was built with these changes.
func (d *Dentry) IsMountPoint() bool { return d.isMounted() }
`},
	{"fsimpl/gofer/revalidate.go", "invalidate(ctx context.Context, vfsObj *vfs.VirtualFilesystem, ds **[]*dentry) {", `
	if d.vfsd.IsMountPoint() {
		return
	}`},

	// A guest must not leave a set-user-ID program on the machine.
	{"fsimpl/gofer/inode_impl.go", "setStatLocked(ctx context.Context, stat *linux.Statx) (uint32, error, error) {", `
	if !d.isDir() {
		stat.Mode &^= linux.S_ISUID | linux.S_ISGID
	}`},
	{"fsimpl/gofer/inode_impl.go", "gid auth.KGID, createDentry bool) (*dentry, handle, error) {", `
	mode &^= linux.S_ISUID | linux.S_ISGID`},
	{"fsimpl/gofer/inode_impl.go", "opts *vfs.MknodOptions) (*dentry, error) {", `
	opts.Mode &^= linux.S_ISUID | linux.S_ISGID`},

	// Terminals: a new size is signalled; Ctrl-C and its kin signal only under ISIG, and are then not input too.
	{"fsimpl/devpts/line_discipline.go", "setWindowSize(t *kernel.Task, args arch.SyscallArguments) error {", `
	defer l.terminal.replicaKTTY.SignalForegroundProcessGroup(kernel.SignalInfoPriv(linux.SIGWINCH))`},
	{"fsimpl/devpts/line_discipline.go", "len(q.readBuf) < canonMaxBytes {", `
		keys := &l.termios.ControlCharacters
		signals := map[byte]linux.Signal{keys[linux.VINTR]: linux.SIGINT, keys[linux.VSUSP]: linux.SIGTSTP, keys[linux.VQUIT]: linux.SIGQUIT}
		if signal, isKey := signals[buf[0]]; isKey {
			if buf[0] == 0 || !l.termios.LEnabled(linux.ISIG) {
				q.readBuf = append(q.readBuf, buf[0])
			} else {
				if l.termios.LEnabled(linux.ICANON) {
					q.readBuf = q.readBuf[:0]
				}
				l.terminal.replicaKTTY.SignalForegroundProcessGroup(kernel.SignalInfoPriv(signal))
			}
			buf, ret = buf[1:], ret+1
			continue
		}`},

	// A restore kills the PID namespaces of ended steps before anything runs. The host names their first processes.
	{"../../runsc/boot/restore.go", "l.k.RestoreContainerMapping(l.containerIDs)", `
	for _, tg := range l.k.RootPIDNamespace().ThreadGroups() {
		for ns := tg.PIDNamespace(); ns != nil && ns != l.k.RootPIDNamespace(); ns = ns.Parent() {
			if first := ns.ThreadGroupWithID(1); first != nil && l.root.spec.Annotations[fmt.Sprint("writ.kill.", l.k.RootPIDNamespace().IDOfThreadGroup(first))] != "" {
				l.k.SendExternalSignalThreadGroup(tg, &linux.SignalInfo{Signo: int32(linux.SIGKILL)})
			}
		}
	}`},
	{"kernel/threads.go", "", `
// Parent is nil for the root namespace.
func (ns *PIDNamespace) Parent() *PIDNamespace { return ns.parent }
`},
	// Memory is not restored over programs of the machine that have changed since.
	{"../../runsc/boot/restore.go", "&vfs.CompleteRestoreOptions{", "ValidateFileSizes: true, ValidateFileModificationTimestamps: true"},

	// A timer that ended a closed connection during a save would change the tables that are being written, and fail it.
	{"kernel/timekeeper.go", "", "\nvar netstackTimers sync.RWMutex\n"},
	{"kernel/timekeeper.go", "r.stopExpired(thisReset)", `
		netstackTimers.RLock()
		defer netstackTimers.RUnlock()`},
	{"kernel/kernel.go", "// Evict all evictable MemoryFile allocations.", `
	netstackTimers.Lock()
	defer netstackTimers.Unlock()`},

	// A restore ends the connections that were being opened to the outside, but would first wait for sockets
	// that come later in the same loop, which is for ever.
	{"../tcpip/transport/tcp/endpoint_state.go", "if epState.handshake() {", "\n} else if false {"},
	// It leaves those that it ends no error to report, so a download would seem whole, and a program would go on waiting to connect.
	{"../tcpip/transport/tcp/endpoint_state.go", "e.closeNoShutdownLocked()", "\ne.hardError = &tcpip.ErrConnectionReset{}"},
	// The next restore would make them as new.
	{"../tcpip/transport/tcp/endpoint_state.go", "terminateAtRestore := e.terminateAtRestore", " && !EndpointState(e.origEndpointState).closed()"},

	// The queue of sockets that have packets waiting is saved without its links. With two in it, it would never move again.
	{"../tcpip/transport/tcp/tcp_state_autogen.go", "stateSourceObject.Load(0, &q.list)", `
	stateSourceObject.AfterLoad(q.list.Reset)`},
	{"../tcpip/transport/tcp/endpoint_state.go", "GetTCPReceiveBufferLimits)", `
	if !e.segmentQueue.empty() {
		e.protocol.dispatcher.selectProcessor(e.ID).queueEndpoint(e)
	}`},

	// The poller that tunes system calls wakes every 400 µs, which costs an idle sandbox 3% of a core.
	// Without it system calls are ten times slower, so it only waits while there are none.
	{"platform/systrap/metrics.go", "", "\nvar latencyRecorded = make(chan struct{}, 1)\n"},
	{"platform/systrap/metrics.go", "recordLatency() {", `
	select {
	case latencyRecorded <- struct{}{}:
	default:
	}`},
	{"platform/systrap/metrics.go", "time.Sleep(recordingPeriod)", "\n\t\t<-latencyRecorded"},

	// To trap CPUID, Linux writes a register of the processor's at each switch to or from a guest's thread, and in a virtual machine
	// that is an exit to the hypervisor. Writ hides no feature, and restores memory only where the features are the same.
	{"platform/systrap/subprocess_amd64.go", "func enableCpuidFault() {", "\n\treturn"},
	// Until the clock has been calibrated a second time, every reading of it is a system call.
	{"kernel/timekeeper.go", "timer := time.NewTicker(sentrytime.ApproxUpdateInterval)", "\n\ttimer.Reset(10 * time.Millisecond)"},
	{"kernel/timekeeper.go", "case <-timer.C:", "\n\t\t\t\ttimer.Reset(sentrytime.ApproxUpdateInterval)"},
	// In the agent, Go's monitor would wake every 20 µs, and take the processor from each system call that lasts longer, as all do here.
	// A sleep that is shorter still has passed by the time that it arrives.
	{"syscalls/linux/sys_time.go", "time.Nanosecond\n\tc := t.Kernel().MonotonicClock()", `
	if t.TGIDInRoot() == 1 {
		if dur < 10*time.Microsecond {
			return 0, nil, nil
		}
		dur = max(dur, 5*time.Millisecond)
	}`},

	// Each of runsc's processes would sleep through a grace period of the kernel's, for a barrier that only the KVM platform uses.
	{"hostmm/membarrier.go", "haveMembarrierGlobal = true", "\n\t\treturn"},
	// Writ starts no trace session.
	{"seccheck/metadata.go", "func Initialize() {", "\n\treturn"},
	// Each fork would run a step's seccomp filter for 2,000 numbers, though its parent has the results and few of them are calls.
	{"kernel/seccomp.go", "populateCache(t *Task) {", `
	if ts.cacheAuditNumber == t.image.st.AuditNumber {
		return
	}`},
	{"kernel/seccomp.go", "sysno <= sentry.MaxSyscallNum; sysno++ {", `
		if sysno >= 512 {
			ts.cache[sysno] = uncacheableBPFAction
			continue
		}`},
	// Saving and restoring would read the clock twice for each object, for a debugging log.
	{"../state/stats.go", "sample(id typeID) {", `
	if int(id) < len(s.byType) {
		return
	}`},
	// Saving would fault in each untouched page of memory, to find it empty. Only tmpfs is trusted to know its holes.
	{"pgalloc/save_restore.go", "zeroPage := make([]byte, hostarch.PageSize)", "\n\tvar holeEnd, dataEnd uint64"},
	{"pgalloc/save_restore.go", "off := chunkFR.Start + uint64(pgoff)", `
				if !wasCommitted && !f.opts.DiskBackedFile {
					if off >= dataEnd {
						holeEnd, dataEnd = f.nextData(off)
					}
					if off < holeEnd {
						pg = zeroPage
					}
				}`},
	{"pgalloc/pgalloc.go", "", `
// nextData returns the first range from off on that is no hole. In doubt, that is all the rest.
func (f *MemoryFile) nextData(off uint64) (start, end uint64) {
	data, err := unix.Seek(f.FD(), int64(off), unix.SEEK_DATA)
	if err == unix.ENXIO {
		return math.MaxUint64, math.MaxUint64
	}
	if err != nil {
		return off, math.MaxUint64
	}
	hole, err := unix.Seek(f.FD(), data, unix.SEEK_HOLE)
	if err != nil {
		return off, math.MaxUint64
	}
	return uint64(data), uint64(hole)
}
`},
}
