package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
)

const privatePatience = 5 * time.Second

// plane is a control plane that this user can reach: a writ run of theirs or, with no PID, the server.
type plane struct {
	*client.Client
	pid int
}

func (p plane) String() string {
	if p.pid == 0 {
		return serverURL()
	}
	return fmt.Sprintf("writ run (PID %d)", p.pid)
}

// planes lists the server last, so that it hears nothing of private runs. It may return some along with an error.
func (a *app) planes() ([]plane, error) {
	found, err := a.Machine.FindPrivates()
	planes := convertAll(found, func(f Found) plane { return plane{f.Approver, f.PID} })
	if strings.TrimSpace(os.Getenv("WRIT_KEY")) == "" {
		return planes, err
	}
	server, serverErr := connect()
	if serverErr == nil {
		planes = append(planes, plane{Client: server})
	}
	return planes, errors.Join(err, serverErr)
}

// within bounds a call to a writ run, which may have been stopped with Ctrl-Z.
func (p plane) within(ctx context.Context) (context.Context, context.CancelFunc) {
	if p.pid == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, privatePatience)
}

// explain keeps a failure of a writ run from being taken for the server's.
func (p plane) explain(err error) error {
	if p.pid == 0 {
		return err
	}
	return fmt.Errorf("%s does not answer: %s", p, err.Error())
}

// locate returns a step or run, and the plane that has it.
func locate[T any](ctx context.Context, a *app, id string, get func(*client.Client, context.Context, string) (T, error)) (plane, T, error) {
	planes, failures := a.planes()
	for _, p := range planes {
		ctx, cancel := p.within(ctx)
		found, err := get(p.Client, ctx, id)
		cancel()
		if err == nil {
			return p, found, nil
		}
		if client.ErrorCode(err) != "not_found" {
			failures = errors.Join(failures, p.explain(err))
		}
	}
	var none T
	switch {
	case failures != nil:
	case len(planes) > 0 && planes[len(planes)-1].pid == 0:
		failures = &client.Error{Status: http.StatusNotFound, Title: "Not Found", Code: "not_found", Detail: "neither the server nor a writ run of yours has " + id}
	default:
		failures = withHint(fmt.Errorf("no writ run of yours has %s", id), "to ask a server, set WRIT_URL and WRIT_KEY")
	}
	return plane{}, none, failures
}
