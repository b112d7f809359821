package e2b

import (
	"cmp"
	"context"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/files"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	filesystemService = "/filesystem.Filesystem/"
	// metadataPrefix is that of the extended attributes in which a file's metadata is kept.
	metadataPrefix = "e2b."
	entryOverhead  = 256
	// maxListed bounds the bytes of a listing, which a guest decides.
	maxListed = 32 << 20
)

// onPath has the fields of every call on files.
type onPath struct {
	Path, Source, Destination string
	Depth                     int
	Recursive, IncludeEntry   bool
	WatcherID                 string
}

type entry struct {
	Name          string            `json:"name"`
	Type          string            `json:"type"`
	Path          string            `json:"path"`
	Size          int64             `json:"size,string"`
	Mode          uint32            `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	IsSymlink     bool              `json:"isSymlink,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

func fromHome(name string) string {
	if name == "" || name == "~" || strings.HasPrefix(name, "~/") {
		return "." + strings.TrimPrefix(name, "~")
	}
	return name
}

// at is a path as standing sees it.
func (v visit) at(name string) files.Place {
	return files.Place{Caller: v.caller, Sandbox: v.sandbox.ID(), User: v.user, Path: fromHome(name), Details: true}
}

func entryOf(info *pb.FileInfo) entry {
	details := info.GetDetails()
	target := cmp.Or(details.GetTarget(), info)
	mode := fs.FileMode(target.GetMode()).Perm()
	e := entry{
		Name: path.Base(info.GetPath()), Type: "FILE_TYPE_FILE", Path: info.GetPath(), Size: info.GetSize(), Mode: uint32(mode),
		Owner: details.GetOwner(), Group: details.GetGroup(), ModifiedTime: time.Unix(0, info.GetModifiedUnixNano()).UTC(),
		IsSymlink: info.GetType() == "symlink", Metadata: map[string]string{},
	}
	if target.GetType() == "directory" {
		const block = 4096
		e.Type, e.Size, mode = "FILE_TYPE_DIRECTORY", cmp.Or(e.Size, block), mode|fs.ModeDir
	}
	if e.Permissions = mode.String(); e.IsSymlink {
		e.SymlinkTarget = cmp.Or(details.GetTarget().GetPath(), info.GetLink())
	}
	for name, value := range details.GetAttributes() {
		if key, isMetadata := strings.CutPrefix(name, metadataPrefix); isMetadata {
			e.Metadata[key] = value
		}
	}
	return e
}

func withEntry(info *pb.FileInfo, err error) (map[string]entry, error) {
	return map[string]entry{"entry": entryOf(info)}, err
}

func (d *door) filesystemRoutes(mux *http.ServeMux) {
	unary(d, mux, filesystemService+"Stat", func(ctx context.Context, v visit, r *onPath) (map[string]entry, error) {
		return withEntry(d.Files.Stat(ctx, v.at(r.Path)))
	})
	unary(d, mux, filesystemService+"Move", func(ctx context.Context, v visit, r *onPath) (map[string]entry, error) {
		return withEntry(d.Files.Move(ctx, v.at(r.Source), fromHome(r.Destination)))
	})
	unary(d, mux, filesystemService+"MakeDir", func(ctx context.Context, v visit, r *onPath) (map[string]entry, error) {

		switch info, err := d.Files.Stat(ctx, v.at(r.Path)); {
		case err == nil && entryOf(info).Type == "FILE_TYPE_DIRECTORY":
			return nil, fault.New(fault.Conflict, "the directory %s is there already", info.GetPath())
		case err == nil:
			return nil, fault.New(fault.Invalid, "%s is there already, and is no directory", info.GetPath())
		}
		return withEntry(d.Files.MakeDirectory(ctx, v.at(r.Path)))
	})
	unary(d, mux, filesystemService+"Remove", func(ctx context.Context, v visit, r *onPath) (empty, error) {
		at := v.at(r.Path)
		at.Recursive = true
		if err := d.Files.Remove(ctx, at); !fault.Is(err, fault.NotFound) || hasStopped(err) {
			return empty{}, err
		}
		return empty{}, nil
	})
	unary(d, mux, filesystemService+"ListDir", func(ctx context.Context, v visit, r *onPath) (map[string][]entry, error) {
		all := listing{entries: []entry{}}
		err := d.walk(ctx, v, r.Path, max(r.Depth, 1), &all)
		return map[string][]entry{"entries": all.entries}, err
	})
}

type listing struct {
	entries []entry
	size    int
}

func (d *door) walk(ctx context.Context, v visit, dir string, depth int, all *listing) error {
	list, err := d.Files.List(ctx, v.at(dir))
	if all.size += proto.Size(list) + entryOverhead*len(list.GetEntries()); list.GetTruncated() || all.size > maxListed {
		return fault.New(fault.TooLarge, "%.200s has too many entries to list at once", dir)
	}
	for _, info := range list.GetEntries() {
		if all.entries = append(all.entries, entryOf(info)); info.GetType() != "directory" || depth == 1 {
			continue
		}
		// A directory that cannot be read, or has just gone, is listed as empty.
		if err := d.walk(ctx, v, info.GetPath(), depth-1, all); fault.Is(err, fault.TooLarge) || hasStopped(err) || ctx.Err() != nil {
			return err
		}
	}
	return err
}
