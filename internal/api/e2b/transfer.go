package e2b

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"regexp"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

var openRange = regexp.MustCompile(`^bytes=([0-9]{1,18})-([0-9]{0,18})$`)

var errEnough = errors.New("the range has been sent")

// download honours one range that has a start.
func (d *door) download(w http.ResponseWriter, r *http.Request) {
	var first, last, left int64 = 0, math.MaxInt64 - 1, -1
	ranged := openRange.FindStringSubmatch(r.Header.Get("Range"))
	if ranged != nil {
		_, _ = fmt.Sscan(ranged[1]+" "+ranged[2], &first, &last) // the end may be left out
	}
	err := d.Files.ReadFrom(r.Context(), visitOf(r.Context()).at(r.URL.Query().Get("path")), first, func(info *pb.FileInfo, piece []byte) error {
		if left < 0 {
			if last = min(last, info.GetSize()-1); ranged != nil && first > last {
				return &problem{Code: http.StatusRequestedRangeNotSatisfiable, Message: "the range is beyond the file"}
			}
			left = max(last+1-first, 0)
			w.Header().Set("Content-Type", "application/octet-stream")
			w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(info.GetPath())}))
			if w.Header().Set("Content-Length", fmt.Sprint(left)); ranged != nil {
				w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", first, last, info.GetSize()))
				w.WriteHeader(http.StatusPartialContent)
			}
		}
		n, err := w.Write(piece[:min(int64(len(piece)), left)])
		if left -= int64(n); err == nil && n < len(piece) {
			return errEnough
		}
		return err
	})
	// Once it has begun, falling short of the length says that it failed.
	if err != nil && left < 0 {
		d.failInside(w, err)
	}
}

type written struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func (d *door) upload(w http.ResponseWriter, r *http.Request) {
	attributes, all := map[string]string{}, []written{}
	for name := range r.Header {
		if key, isMetadata := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); isMetadata {
			attributes[metadataPrefix+key] = router.Clip(r.Header.Get(name))
		}
	}
	err := eachUpload(r, func(name string, content io.Reader) error {
		at := visitOf(r.Context()).at(name)
		at.Attributes = attributes
		info, err := d.Files.Write(r.Context(), at, 0, content)
		e := entryOf(info)
		all = append(all, written{e.Name, e.Path, "file", e.Metadata})
		return err
	})
	if err != nil {
		d.failInside(w, err)
		return
	}
	d.answer(w, reply{http.StatusOK, all}, nil)
}

// eachUpload streams a body that is one file, or a form of several. The query's path is the only one that a signature covers.
func eachUpload(r *http.Request, write func(name string, content io.Reader) error) error {
	name, body := r.URL.Query().Get("path"), io.Reader(r.Body)
	if r.Header.Get("Content-Encoding") == "gzip" {
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			return fault.New(fault.Invalid, "the body is not gzip: %v", err)
		}
	}
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // it is then bytes
	if mediaType != "multipart/form-data" {
		return write(name, body)
	}
	for form := multipart.NewReader(body, parameters["boundary"]); ; {
		part, err := form.NextRawPart()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fault.New(fault.Invalid, "the form cannot be read: %v", err)
		}
		// Part.FileName would drop the directories.
		if _, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")); disposition["name"] == "file" {
			if err := write(cmp.Or(name, strings.ReplaceAll(disposition["filename"], "%22", `"`)), part); err != nil {
				return err
			}
		}
	}
}
