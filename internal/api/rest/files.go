package rest

import (
	"errors"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/control/files"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// OfPath are the parameters that name a path.
type OfPath struct {
	ID   string `path:"id"`
	Path string `query:"path" required:"true" doc:"Absolute, or relative to the user's home"`
	Step string `query:"step" doc:"An open step's ID. Without it the call has standing's capabilities"`
	User string `query:"user" doc:"user, or root with the root capability"`
}

// Resolve refuses an empty step, which is a caller's mistake and must not mean standing.
func (p *OfPath) Resolve(ctx huma.Context) []error {
	if url := ctx.URL(); p.Step == "" && url.Query().Has("step") {
		return []error{errors.New("step is empty; leave it out to use standing")}
	}
	return nil
}

func (p OfPath) place(x exchange) files.Place {
	return files.Place{Caller: x.caller, Sandbox: p.ID, Step: p.Step, User: p.User, Path: p.Path}
}

type ofTree struct {
	OfPath
	Recursive bool `query:"recursive"`
}

func (t ofTree) place(x exchange) files.Place {
	place := t.OfPath.place(x)
	place.Recursive = t.Recursive
	return place
}

func (d door) fileRoutes() {
	const base = "/v1/sandboxes/{id}/files"
	serveStream(d, operation{route: "GET " + base, id: "read-file", summary: "Read a file"}, bytesBody{},
		func(x exchange, in *OfPath, out *stream) error {
			return d.Files.Read(x, in.place(x), func(piece []byte) error {
				_, err := out.Write(piece)
				return err
			})
		})
	type withMode struct {
		OfPath
		Mode string `query:"mode" pattern:"^0?[0-7]{1,3}$" doc:"Octal. By default a file keeps its mode, and a new one gets 644"`
	}
	serve(d, operation{route: "PUT " + base, id: "write-file", summary: "Make or replace a file, and its parents", body: bytesBody{}},
		func(x exchange, in *withMode) (client.FileInfo, error) {
			mode, _ := strconv.ParseUint(in.Mode, 8, 32) // it has matched the pattern, or is absent
			return fileAnswer(d.Files.Write(x, in.place(x), uint32(mode), x.request.Body))
		})
	serveEmpty(d, operation{route: "DELETE " + base, id: "remove-file", summary: "Remove a file or directory"},
		func(x exchange, in *ofTree) error { return d.Files.Remove(x, in.place(x)) })
	serve(d, operation{route: "GET " + base + "/stat", id: "stat-file", summary: "Describe a path"},
		func(x exchange, in *OfPath) (client.FileInfo, error) { return fileAnswer(d.Files.Stat(x, in.place(x))) })
	serve(d, operation{route: "GET " + base + "/list", id: "list-files", summary: "List a directory"},
		func(x exchange, in *OfPath) (client.Listing, error) {
			found, err := d.Files.List(x, in.place(x))
			return client.Listing{Items: list(found.GetEntries(), fileBody).Items, Truncated: found.GetTruncated()}, err
		})
	serve(d, operation{route: "POST " + base + "/mkdir", id: "make-directory", summary: "Make a directory, and its parents"},
		func(x exchange, in *OfPath) (client.FileInfo, error) {
			return fileAnswer(d.Files.MakeDirectory(x, in.place(x)))
		})
	type move struct {
		OfPath
		To string `query:"to" required:"true"`
	}
	serve(d, operation{route: "POST " + base + "/move", id: "move-file", summary: "Rename a path"},
		func(x exchange, in *move) (client.FileInfo, error) {
			return fileAnswer(d.Files.Move(x, in.place(x), in.To))
		})
	serveStream(d, operation{route: "GET " + base + "/watch", id: "watch-files", summary: "Stream the changes in a directory"}, client.FileEvent{},
		func(x exchange, in *ofTree, out *stream) error {
			return d.Files.Watch(x, in.place(x), func(event *pb.FileEvent) error {
				return out.send(client.FileEvent{Type: event.GetType(), Path: event.GetPath()})
			})
		})
}

func fileAnswer(info *pb.FileInfo, err error) (client.FileInfo, error) { return fileBody(info), err }

func fileBody(info *pb.FileInfo) client.FileInfo {
	return client.FileInfo{
		Path: info.GetPath(), Type: info.GetType(), Size: info.GetSize(), Mode: info.GetMode(), UID: info.GetUid(),
		ModifiedAt: time.Unix(0, info.GetModifiedUnixNano()).UTC(), Link: info.GetLink(),
	}
}
