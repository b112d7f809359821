//go:build linux

package firecracker

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/sys/unix"
)

// api is the one connection to Firecracker's API. Nothing dials it again.
type api struct {
	conn    net.Conn
	answers *bufio.Reader
	inode   uint64
}

type fields map[string]any

type call struct {
	method, path string
	body         fields
}

func put(path string, body fields) call { return call{http.MethodPut, path, body} }

func setState(state string) call { return call{http.MethodPatch, "/vm", fields{"state": state}} }

func (v *vm) connectAPI() (*api, error) {
	for {
		conn, err := v.dial(apiSocket)
		if (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED)) && !v.exited() {
			time.Sleep(time.Millisecond)
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("start Firecracker: %w", err)
		}
		var status unix.Stat_t
		err = onDescriptor(conn, func(fd int) error { return unix.Fstat(fd, &status) })
		return &api{conn, bufio.NewReader(conn), status.Ino}, err
	}
}

// do stops at the first call that fails.
func (a *api) do(calls ...call) error {
	for _, c := range calls {
		if err := a.exchange(c); err != nil {
			return fmt.Errorf("call Firecracker's %s: %w", c.path, err)
		}
	}
	return nil
}

func (a *api) exchange(c call) error {
	const maxAnswer = 4 << 10
	body, _ := json.Marshal(c.body) // it has only strings, numbers and booleans
	request, err := http.NewRequest(c.method, "http://firecracker"+c.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if err := request.Write(a.conn); err != nil {
		return err
	}
	a.answers.Reset(io.LimitReader(a.conn, maxAnswer))
	response, err := http.ReadResponse(a.answers, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	var fault struct {
		Message string `json:"fault_message"`
	}
	_ = json.NewDecoder(response.Body).Decode(&fault) // the status says enough
	return fmt.Errorf("status %d: %q", response.StatusCode, fault.Message)
}
