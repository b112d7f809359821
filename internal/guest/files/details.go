//go:build linux

package files

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	attributePrefix = "user."
	maxAttributes   = 16 << 10
)

// detailer adds to descriptions what takes more calls to find out. It is nil if that is not wanted.
type detailer struct {
	visitor
	owners, groups map[uint32]string
}

func (v visitor) detailer(target *pb.Target) *detailer {
	if !target.GetDetails() {
		return nil
	}
	return &detailer{v, namesIn("/etc/passwd"), namesIn("/etc/group")}
}

// namesIn reads a file whose lines begin with a name, a password and a number.
func namesIn(name string) map[uint32]string {
	names := map[uint32]string{}
	file, _, err := openRegular(name, name, os.O_RDONLY)
	if err != nil {
		return names
	}
	defer file.Close()
	for lines := bufio.NewScanner(io.LimitReader(file, 1<<20)); lines.Scan(); {
		if fields := strings.Split(lines.Text(), ":"); len(fields) > 2 {
			if id, err := strconv.ParseUint(fields[2], 10, 32); err == nil {
				names[uint32(id)] = cmp.Or(names[uint32(id)], validText(fields[0]))
			}
		}
	}
	return names
}

// describe is the function of that name, with details.
func (d *detailer) describe(resolved, relative string) (*pb.FileInfo, error) {
	info, err := describe(resolved, relative)
	var status unix.Stat_t
	if d == nil || err != nil || unix.Lstat(relative, &status) != nil {
		return info, err
	}
	info.Details = &pb.FileDetails{
		Owner: cmp.Or(d.owners[status.Uid], fmt.Sprint(status.Uid)), Group: cmp.Or(d.groups[status.Gid], fmt.Sprint(status.Gid)),
		Attributes: attributesOf(relative),
	}
	if info.GetType() == "symlink" {
		if target, err := d.check(resolved, intent{followLast: true}); err == nil {
			info.Details.Target, _ = describe(target, target) // a link may lead nowhere
		}
	}
	return info, nil
}

func attributesOf(name string) map[string]string {
	buffer := make([]byte, maxAttributes)
	size, err := unix.Llistxattr(name, buffer)
	if err != nil {
		return nil
	}
	attributes, left := map[string]string{}, maxAttributes
	for attribute := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if short, isUsers := strings.CutPrefix(attribute, attributePrefix); isUsers && left > 0 {
			if size, err := unix.Lgetxattr(name, attribute, buffer[:left]); err == nil {
				attributes[validText(short)], left = validText(string(buffer[:size])), left-size
			}
		}
	}
	return attributes
}

func setAttributes(file *os.File, attributes map[string]string) (err error) {
	for name, value := range attributes {
		err = errors.Join(err, unix.Fsetxattr(int(file.Fd()), attributePrefix+name, []byte(value), 0))
	}
	return err
}
