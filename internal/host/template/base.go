//go:build linux

// Package template lays out the files that a guest starts with.
package template

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/host/jail"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

const (
	// aliases is last on PATH, and has the usual names that a machine may lack.
	aliases         = layout.Dir + "/aliases"
	rootCertificate = "/etc/ssl/certs/writ-root.pem"
	bundle          = "/etc/ssl/certs/ca-certificates.crt"
)

// Env is the base of every command's environment. It points tools that have their own trust store at the guest's.
func Env() map[string]string {
	env := map[string]string{
		"PATH": layout.BinDir + ":" + layout.SystemPath + ":" + aliases,
		"LANG": "C.UTF-8", "NODE_EXTRA_CA_CERTS": rootCertificate,
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	} {
		env[name] = bundle
	}
	return env
}

// Base lays out the default template at a path of the jail: the machine's programs and a made-up /etc.
func Base(j *jail.Jail, at string, rootPEM []byte, nameserver netip.Addr) error {
	// A tcp capability passes TLS through untouched, so the public roots are needed too.
	publicRoots, err := os.ReadFile(jail.PublicRoots())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	root := j.Path(at)
	err = nil
	for _, dir := range []string{
		"/dev", "/proc", "/sys", "/run", "/opt", "/var/tmp", "/etc/skel", "/etc/pam.d", "/etc/ssl/certs", "/etc/pki/tls/certs",
		"/work", "/mnt", "/srv", "/root", "/tmp", layout.UserHome, layout.BinDir, aliases,
	} {
		err = errors.Join(err, os.MkdirAll(root+dir, 0o755))
	}
	for name, content := range madeUpFiles(rootPEM, publicRoots, nameserver) {
		err = errors.Join(err, os.WriteFile(root+name, []byte(content), 0o644), os.Chtimes(root+name, layout.FixedTime, layout.FixedTime))
	}
	for name, target := range map[string]string{
		"/etc/mtab": "/proc/self/mounts", "/etc/os-release": "/usr/lib/os-release", "/var/run": "/run",
		aliases + "/python": "/usr/bin/python3", "/etc/ssl/cert.pem": bundle, "/etc/pki/tls/certs/ca-bundle.crt": bundle,
	} {
		err = errors.Join(err, os.Symlink(target, root+name))
	}
	err = errors.Join(err, equipJava(root, slices.Concat(rootPEM, publicRoots)))
	for _, dir := range slices.Concat(layout.ProgramDirs, []string{"/etc/alternatives"}) {
		err = errors.Join(err, mirror(j, dir, filepath.Join(at, dir)))
	}
	return errors.Join(err, os.Chmod(root+"/tmp", os.ModeSticky|0o777), os.Chmod(root+"/var/tmp", os.ModeSticky|0o777))
}

// CheckMountPoint refuses a destination that would have to be made among the machine's programs.
func CheckMountPoint(destination string) error {
	for _, dir := range layout.ProgramDirs {
		if _, err := os.Stat(destination); err != nil && strings.HasPrefix(destination, dir+"/") {
			return fmt.Errorf("cannot mount at %s: below %s only a path that exists can be mounted on", destination, dir)
		}
	}
	return nil
}

// mirror shows a directory of the machine, or repeats the link that stands in its place.
func mirror(j *jail.Jail, dir, target string) error {
	if link, err := os.Readlink(dir); err == nil {
		return os.Symlink(link, j.Path(target))
	}
	if err := j.Bind(dir, target, false); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func madeUpFiles(rootPEM, publicRoots []byte, nameserver netip.Addr) map[string]string {
	return map[string]string{
		"/etc/passwd": fmt.Sprintf("root:x:0:0:root:/root:/bin/bash\n%[1]s:x:%[2]d:%[2]d::%[3]s:/bin/bash\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
			layout.UserName, layout.UserID, layout.UserHome),
		"/etc/group":         fmt.Sprintf("root:x:0:\n%s:x:%d:\nnogroup:x:65534:\n", layout.UserName, layout.UserID),
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
		"/etc/resolv.conf":   "nameserver " + nameserver.String() + "\n",
		"/etc/protocols":     "ip 0 IP\nicmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\n",
		"/etc/services":      "ssh 22/tcp\ndomain 53/udp\nhttp 80/tcp\nhttps 443/tcp\npostgresql 5432/tcp\n",
		"/etc/bash.bashrc":   `PS1='\u@\h:\w\$ '` + "\n",
		"/etc/pam.d/chfn":    "# adduser runs chfn.\nauth required pam_rootok.so\naccount required pam_permit.so\n",
		rootCertificate:      string(rootPEM),
		bundle:               string(rootPEM) + string(publicRoots),
		layout.TmpMarker:     "",
	}
}
