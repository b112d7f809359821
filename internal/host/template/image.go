//go:build linux

package template

import (
	"os"
	"path"
	"strings"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Additions takes from the base template, laid out at root, what an image needs too: the way to the gateway, and trust in it.
func Additions(root string, env map[string]string) ([]*pb.Addition, error) {
	files := map[string][]byte{}
	for _, name := range []string{"/etc/resolv.conf", rootCertificate, bundle} {
		content, err := os.ReadFile(root + name)
		if err != nil {
			return nil, err
		}
		files[name] = content
	}
	rootPEM := files[rootCertificate]
	javaRoots := keyStore(files[bundle])
	additions := []*pb.Addition{
		{Path: javaTrustStore, Content: javaRoots},
		{Path: "/etc/resolv.conf", Content: files["/etc/resolv.conf"]},
		{Path: rootCertificate, Content: rootPEM},
		{Path: bundle, Content: files[bundle], Append: rootPEM},
		{Path: "/etc/ssl/cert.pem", Append: rootPEM},
		{Path: "/etc/pki/tls/certs/ca-bundle.crt", Append: rootPEM},
		// update-ca-certificates writes the bundle anew, from here among others.
		{Path: "/usr/local/share/ca-certificates/writ-root.crt", Content: rootPEM},
		// A login shell would drop the image's PATH.
		{Path: "/etc/profile.d/00-writ.sh", Content: []byte("export PATH='" + strings.ReplaceAll(env["PATH"], "'", `'\''`) + "'\n")},
	}
	if home := env["JAVA_HOME"]; path.IsAbs(home) {
		additions = append(additions, &pb.Addition{Path: path.Join(home, "lib/security/cacerts"), Content: javaRoots})
	}
	return additions, nil
}
