//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// basePackages are the programs of the base template in a pod.
var basePackages = strings.Fields("base-files bash coreutils curl dash diffutils findutils grep gzip libc-bin mawk ncurses-base procps sed tar util-linux")

var (
	// wanted leaves out /etc, which is this machine's own.
	wanted   = regexp.MustCompile(`^/(usr|bin|sbin|lib|lib64)(/|$)`)
	unwanted = regexp.MustCompile(`^/usr/share/(doc|info|lintian|locale|man)/`)
)

// addRoots takes Mozilla's certificates, and none that were added to this machine.
func addRoots(l *layer) error {
	var bundle []byte
	names, _ := filepath.Glob("/usr/share/ca-certificates/mozilla/*.crt") // the pattern is well formed
	for _, name := range names {
		certificate, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		bundle = append(append(bundle, certificate...), '\n')
	}
	if len(bundle) == 0 {
		return errors.New("this needs a machine with Debian's packages, ca-certificates among them")
	}
	return l.file("/etc/ssl/certs/ca-certificates.crt", bundle)
}

// addPackages copies installed packages and what they depend on, with their licences and a list for scanners.
func addPackages(l *layer, packages []string) error {
	packages, err := withDependencies(packages)
	if err != nil {
		return err
	}
	listing, listingErr := exec.Command("dpkg-query", append([]string{"--listfiles"}, packages...)...).Output()
	status, statusErr := exec.Command("dpkg-query", append([]string{"--status"}, packages...)...).Output()
	err = errors.Join(listingErr, statusErr, l.file("/var/lib/dpkg/status", status), l.dir("/tmp", 0o1777))
	for name := range strings.Lines(string(listing) + "/bin\n/sbin\n/lib\n/lib64\n") {
		// Where /bin is a link, packages still name their files through it.
		dir, file := filepath.Split(strings.TrimSpace(name))
		dir, _ = filepath.EvalSymlinks(dir)
		if name = filepath.Join(dir, file); wanted.MatchString(name) && (!unwanted.MatchString(name) || file == "copyright") {
			if failure := l.copy(name, name); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	return errors.Join(err, addAlternatives(l))
}

// addAlternatives links each name, such as awk, to the first of its choices that the layer has.
func addAlternatives(l *layer) error {
	records, _ := filepath.Glob("/var/lib/dpkg/alternatives/*") // the pattern is well formed
	for _, record := range records {
		description, err := exec.Command("update-alternatives", "--query", filepath.Base(record)).Output()
		var link string
		for line := range strings.Lines(string(description)) {
			if field, value, _ := strings.Cut(strings.TrimSpace(line), ": "); field == "Link" {
				link = value
			} else if field == "Alternative" && l.has[value] && strings.HasPrefix(link, "/usr/") {
				err = errors.Join(err, l.link(link, value))
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", record, err)
		}
	}
	return nil
}

// withDependencies follows, of a dependency's choices, the first that is installed.
func withDependencies(packages []string) ([]string, error) {
	table, err := exec.Command("dpkg-query", "--show", "--showformat", "${db:Status-Status}\t${Package}\t${binary:Package}\t${Pre-Depends},${Depends}\n").Output()
	if err != nil {
		return nil, fmt.Errorf("list this machine's Debian packages: %w", err)
	}
	installed, found := map[string][]string{}, map[string]bool{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(strings.TrimSpace(line), "\t"); fields[0] == "installed" && installed[fields[1]] == nil {
			installed[fields[1]] = fields[2:]
		}
	}
	for ; len(packages) > 0; packages = packages[1:] {
		known := installed[packages[0]]
		if known == nil {
			return nil, fmt.Errorf("package %s is not installed here: apt-get install %[1]s", packages[0])
		} else if found[known[0]] {
			continue
		}
		found[known[0]] = true
		for dependency := range strings.SplitSeq(known[1], ",") {
			for choice := range strings.SplitSeq(dependency, "|") {
				if words := strings.FieldsFunc(choice, func(r rune) bool { return r == ' ' || r == ':' }); len(words) > 0 && installed[words[0]] != nil {
					packages = append(packages, words[0])
					break
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(found)), nil
}
