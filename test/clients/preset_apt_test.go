//go:build clients && linux

package clients_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestPresetAptInstallsAndReachesNoOtherArchive(t *testing.T) {
	main, mainIndex := aptArchive(t, "deb.debian.org", "/debian", "greeting", "Depends: words\n")
	security, securityIndex := aptArchive(t, "security.debian.org", "/debian-security", "words", "")
	output := step{preset: "apt", services: []*service{main, security, unreached(t, "packages.test")}}.run(t, `source /mnt/testdata/apt-root.sh
echo 'deb [trusted=yes] http://deb.debian.org/debian stable main
deb [trusted=yes] https://security.debian.org/debian-security stable main' >root/etc/apt/sources.list
apt-get update --error-on=any; apt-get install -y greeting; cat root/greeting root/words
echo 'deb [trusted=yes] http://packages.test/debian stable main' >root/etc/apt/sources.list
refused apt-get update --error-on=any
refused curl -fsS -T root/greeting http://deb.debian.org/debian/pool/upload.deb`,
		"GET packages.test/debian/dists/stable/*", "PUT deb.debian.org/debian/pool/upload.deb")
	contains(t, output, "greeting: "+greeting+"\nwords: "+greeting+"\n")
	main.received(t, "GET /debian/dists/stable/Release", "GET "+mainIndex, "GET /debian/pool/main/greeting_1.0%2bdfsg%7erc1_all.deb")
	main.receivedNothingWith(t, "PUT ")
	security.received(t, "GET "+securityIndex, "GET /debian-security/pool/main/words_1.0%2bdfsg%7erc1_all.deb")
}

// aptArchive serves an unsigned suite stable, with one package that installs a file of its own name.
// Its index can be had only by hash, at the returned path.
func aptArchive(t *testing.T, host, root, name, moreControl string) (archive *service, indexPath string) {
	const version = "1.0+dfsg~rc1"
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: Test <test@packages.test>\nDescription: Test\n%s", name, version, moreControl)
	deb, file := debianPackage(t, control, pages{"./" + name: name + ": " + greeting + "\n"}), "pool/main/"+name+"_"+version+"_all.deb"
	index := fmt.Sprintf("%sFilename: %s\nSize: %d\nSHA256: %x\n", control, file, len(deb), sha256.Sum256([]byte(deb)))
	indexHash := fmt.Sprintf("%x", sha256.Sum256([]byte(index)))
	release := fmt.Sprintf("Suite: stable\nDate: %s\nAcquire-By-Hash: yes\nArchitectures: all\nComponents: main\nSHA256:\n %s %d main/binary-all/Packages\n",
		time.Now().UTC().Format(time.RFC1123), indexHash, len(index))
	indexPath = root + "/dists/stable/main/binary-all/by-hash/SHA256/" + indexHash
	return serve(t, host, pages{root + "/dists/stable/Release": release, indexPath: index, root + "/" + file: deb}), indexPath
}

// debianPackage returns a .deb, which is an ar archive of three members.
func debianPackage(t *testing.T, control string, files pages) string {
	deb := "!<arch>\n"
	add := func(name string, content []byte) {
		deb += fmt.Sprintf("%-16s%-12d%-6d%-6d%-8o%-10d`\n%s%s", name, 0, 0, 0, 0o644, len(content), content, strings.Repeat("\n", len(content)%2))
	}
	add("debian-binary", []byte("2.0\n"))
	add("control.tar.gz", tarball(t, pages{"./control": control}))
	add("data.tar.gz", tarball(t, files))
	return deb
}
