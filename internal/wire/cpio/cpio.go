// Package cpio writes the archives that an initramfs is a series of.
package cpio

import (
	"bufio"
	"fmt"
	"io"
)

// Modes of entries. A link's content is its target.
const (
	Dir     = 0o040755
	Program = 0o100755
	File    = 0o100644
	Link    = 0o120777
)

// Entry belongs to root. Its directory must come before it.
type Entry struct {
	Name    string
	Mode    int
	Content []byte
}

// Write writes a whole archive, in the format newc.
func Write(to io.Writer, entries []Entry) error {
	const headerSize, align = 110, 4
	out := bufio.NewWriter(to)
	padded := func(data []byte, after int) {
		_, _ = out.Write(data) // Flush fails too
		_, _ = out.Write(make([]byte, -(after+len(data))&(align-1)))
	}
	for i, entry := range append(entries[:len(entries):len(entries)], Entry{Name: "TRAILER!!!"}) {
		fmt.Fprint(out, "070701")
		for _, field := range [...]int{0: i + 1, 1: entry.Mode, 4: 1, 6: len(entry.Content), 11: len(entry.Name) + 1, 12: 0} {
			fmt.Fprintf(out, "%08x", field)
		}
		padded([]byte(entry.Name+"\x00"), headerSize)
		padded(entry.Content, 0)
	}
	return out.Flush()
}
