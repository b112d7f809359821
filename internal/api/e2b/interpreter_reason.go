package e2b

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

// refuse is failInside with the message in the status line too, for Node:
// @e2b/code-interpreter before 2.9, which Node 20 gets, shows no more of most errors.
func (d *door) refuse(w http.ResponseWriter, r *http.Request, err error) {
	p, _ := d.explain(err)
	if r.UserAgent() != "node" || hasStopped(err) || p.Code == http.StatusNotFound {
		d.failInside(w, err)
		return
	}
	// Closing with some of the request unread could lose the answer.
	_, _ = io.CopyN(io.Discard, r.Body, maxBody)
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		d.fail(w, p)
		return
	}
	defer conn.Close()
	reason := strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return ' '
		}
		return c
	}, p.Message[:min(len(p.Message), maxComplaint)])
	body, _ := json.Marshal(p) // it has only numbers and texts
	w.Header().Set("Content-Type", "application/json")
	answer := http.Response{
		StatusCode: p.Code, Status: reason, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header: w.Header(), ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
	_ = answer.Write(conn) // the caller may have gone
}
