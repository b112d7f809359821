//go:build linux

// Package account finds users in the guest's /etc/passwd and /etc/group, which are not to be trusted.
package account

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// Account is a user of the guest.
type Account struct {
	Name, Home string
	ID, GID    int
	Groups     []uint32
	// Dir is where its commands start.
	Dir string
}

// Every guest has these.
var (
	Root = Account{Name: "root", Home: "/root"}
	User = Account{Name: layout.UserName, Home: layout.UserHome, ID: layout.UserID, GID: layout.UserID}
)

// Find takes USER or USER:GROUP, each a name or a number, as an image's configuration has it.
func Find(spec string) (Account, error) {
	user, group, hasGroup := strings.Cut(spec, ":")
	found, known := findUser(user)
	if !known {
		return found, fmt.Errorf("there is no user %.64q in /etc/passwd", user)
	}
	groups := table("/etc/group", 4)
	if hasGroup {
		if at := slices.IndexFunc(groups, func(fields []string) bool { return fields[0] == group }); at >= 0 {
			group = groups[at][2]
		}
		if found.GID, known = number(group); !known {
			return found, fmt.Errorf("there is no group %.64q in /etc/group", group)
		}
		return found, nil
	}
	for _, fields := range groups {
		if id, valid := number(fields[2]); valid && slices.Contains(strings.Split(fields[3], ","), found.Name) {
			found.Groups = append(found.Groups, uint32(id))
		}
	}
	return found, nil
}

func findUser(user string) (Account, bool) {
	for _, fields := range table("/etc/passwd", 6) {
		id, validID := number(fields[2])
		gid, validGID := number(fields[3])
		if validID && validGID && (fields[0] == user || fields[2] == user) {
			return Account{Name: fields[0], Home: path.Join("/", cmp.Or(fields[5], layout.UserHome)), ID: id, GID: gid}, true
		}
	}
	id, valid := number(user)
	return Account{Name: user, Home: layout.UserHome, ID: id}, valid
}

// number refuses the greatest ID, which to the kernel means staying root.
func number(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	return int(id), err == nil
}

// table follows no link and waits for no pipe. What cannot be read is empty.
func table(name string, leastFields int) (rows [][]string) {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.NewSectionReader(file, 0, layout.MaxMessage))
	for line := range strings.Lines(string(content)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= leastFields {
			rows = append(rows, fields)
		}
	}
	return rows
}
