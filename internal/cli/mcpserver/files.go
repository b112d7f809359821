package mcpserver

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path"
	"unicode/utf8"

	"github.com/writ-sandbox/writ/client"
)

// How much one call returns.
const (
	maxReadBytes = 32 << 10
	maxEntries   = 200
)

type readArguments struct {
	Path   string `json:"path"`
	Offset uint32 `json:"offset,omitempty" jsonschema:"Where to go on: the next_offset of the call before"`
	Declaration
}

type writeArguments struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	Base64  bool   `json:"base64,omitempty" jsonschema:"Whether content is in base64"`
	Declaration
}

func (s *Server) readFile(ctx context.Context, step string, in readArguments) (result, error) {
	file, err := s.Client.Files(s.Sandbox.ID, step).Read(ctx, s.resolve(in.Path))
	if err != nil {
		return result{}, err
	}
	defer file.Close()
	if _, err := io.CopyN(io.Discard, file, int64(in.Offset)); err != nil && !errors.Is(err, io.EOF) {
		return result{}, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxReadBytes+1))
	if err != nil {
		return result{}, err
	}
	var r result
	if len(data) > maxReadBytes {
		cut := maxReadBytes
		for cut > maxReadBytes-utf8.UTFMax && !utf8.RuneStart(data[cut]) {
			cut--
		}
		data, r.NextOffset = data[:cut], int64(in.Offset)+int64(cut)
	}
	r.Content = new(string(data))
	if r.Base64 = !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0; r.Base64 {
		r.Content = new(base64.StdEncoding.EncodeToString(data))
	}
	return r, nil
}

func (s *Server) writeFile(ctx context.Context, step string, in writeArguments) (_ result, err error) {
	data := []byte(in.Content)
	if in.Base64 {
		if data, err = base64.StdEncoding.DecodeString(in.Content); err != nil {
			return result{}, invalid("content: %v", err)
		}
	}
	info, err := s.Client.Files(s.Sandbox.ID, step).Write(ctx, s.resolve(in.Path), bytes.NewReader(data), 0)
	return result{Path: info.Path, Size: &info.Size}, err
}

func (s *Server) listDirectory(ctx context.Context, step string, in readArguments) (result, error) {
	listing, err := s.Client.Files(s.Sandbox.ID, step).List(ctx, s.resolve(in.Path))
	if err != nil {
		return result{}, err
	}
	r := result{Entries: []string{}}
	rest := listing.Items[min(int(in.Offset), len(listing.Items)):]
	if len(rest) > maxEntries {
		rest, r.NextOffset = rest[:maxEntries], int64(in.Offset)+maxEntries
	}
	for _, entry := range rest {
		r.Entries = append(r.Entries, describeEntry(entry))
	}
	if listing.Truncated {
		r.advise("The directory has more entries than can be listed. Search it with run_command.")
	}
	return r, nil
}

func describeEntry(entry client.FileInfo) string {
	switch name := path.Base(entry.Path); entry.Type {
	case "directory":
		return name + "/"
	case "symlink":
		return fmt.Sprintf("%s -> %.255s", name, entry.Link)
	default:
		return fmt.Sprintf("%s (%d bytes)", name, entry.Size)
	}
}
