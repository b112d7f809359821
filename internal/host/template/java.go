//go:build linux

package template

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// javaTrustStore is where Debian's and Adoptium's packages look.
const javaTrustStore = "/etc/ssl/certs/java/cacerts"

// javaSettings are what Debian's JDK cannot start without. Its other files can hold the machine's proxies and passwords.
var javaSettings = []string{
	"jvm-*.cfg", "logging.properties", "security/java.security", "security/*.policy", "security/policy/*/*.policy",
	"security/blocked.certs", "security/nss.cfg", "security/public_suffix_list.dat",
}

// equipJava gives the machine's JDKs what they keep outside /usr, with the guest's roots in place of the machine's.
func equipJava(root string, rootsPEM []byte) (err error) {
	if _, missing := os.Stat("/usr/lib/jvm"); missing != nil {
		return nil
	}
	files := map[string][]byte{javaTrustStore: keyStore(rootsPEM)}
	for _, pattern := range javaSettings {
		names, _ := filepath.Glob("/etc/java-*-openjdk/" + pattern) // the patterns are well formed
		for _, name := range names {
			const readableByAll = 0o004
			if info, missing := os.Stat(name); missing == nil && info.Mode().IsRegular() && info.Mode()&readableByAll != 0 {
				if files[name], err = os.ReadFile(name); err != nil {
					return err
				}
			}
		}
	}
	for name, content := range files {
		name = root + name
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, content, 0o644), os.Chtimes(name, layout.FixedTime, layout.FixedTime))
	}
	return err
}

// keyStore writes certificates as a JKS file, which every Java reads.
func keyStore(certificatesPEM []byte) []byte {
	const (
		magic, version, trustedCertificate = 0xfeedfeed, 2, 2
		// The format ends with a digest of Java's usual password, in UTF-16, and a fixed phrase.
		digestStart = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
	)
	number := binary.BigEndian
	text := func(to []byte, s string) []byte { return append(number.AppendUint16(to, uint16(len(s))), s...) }
	var entries []byte
	var count uint32
	for block, rest := pem.Decode(certificatesPEM); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		entries = text(number.AppendUint32(entries, trustedCertificate), fmt.Sprint("root-", count))
		entries = text(number.AppendUint64(entries, uint64(layout.FixedTime.UnixMilli())), "X.509")
		entries = append(number.AppendUint32(entries, uint32(len(block.Bytes))), block.Bytes...)
	}
	store := append(number.AppendUint32(number.AppendUint32(number.AppendUint32(nil, magic), version), count), entries...)
	digest := sha1.Sum(append([]byte(digestStart), store...))
	return append(store, digest[:]...)
}
