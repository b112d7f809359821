//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
)

// e2bSandbox is one as E2B's SDKs know it.
type e2bSandbox struct {
	*bench
	SandboxID, EnvdAccessToken string
}

func (b *bench) throughE2B(measure func(e2bSandbox) error) error {
	made, err := b.server.Admin.CreateSandbox(b.ctx, client.SandboxRequest{Limits: client.Limits{DiskMB: 4096}})
	if err != nil {
		return err
	}
	var answer bytes.Buffer
	sandbox := e2bSandbox{bench: b}
	if err = sandbox.call("POST /sandboxes/"+made.ID+"/connect", "application/json", nil, &answer); err == nil {
		err = json.Unmarshal(answer.Bytes(), &sandbox)
	}
	if err == nil {
		err = measure(sandbox)
	}
	return errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, made.ID))
}

func (s e2bSandbox) call(route, contentType string, body io.Reader, into io.Writer) error {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(s.ctx, method, s.server.URL+path, body)
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {contentType}, "X-Api-Key": {s.server.AdminKey}}
	if s.SandboxID != "" {
		request.Header = http.Header{"Content-Type": {contentType}, "E2b-Sandbox-Id": {s.SandboxID}, "X-Access-Token": {s.EnvdAccessToken}}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", route, response.Status)
	}
	_, err = io.Copy(into, response.Body)
	return err
}

func (s e2bSandbox) command() error {
	const start = `{"process":{"cmd":"true"},"stdin":false}`
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(start))), start...)
	times, err := takeTurns(10*s.rounds, timed(func() error {
		var events strings.Builder
		err := s.call("POST /process.Process/Start", "application/connect+json", bytes.NewReader(frame), &events)
		if err == nil && !strings.Contains(events.String(), `"exitCode":0`) {
			err = fmt.Errorf("true failed: %q", &events)
		}
		return err
	}), timed(func() error { return s.runTrue(s.SandboxID, "") }))
	if err == nil {
		s.table.compare("Run `true` through the E2B API", times[0], "Writ's own API", times[1], 1.2)
	}
	return err
}

func (s e2bSandbox) transfer() error {
	const small, large = 64 << 20, 1 << 30
	var peaks []float64
	for _, size := range []int64{small, large} {
		peak, err := peakMemory(s.server.PID(), func() error {
			content := io.LimitReader(rand.NewChaCha8([32]byte{}), size)
			if err := s.call("POST /files?path=large", "application/octet-stream", content, io.Discard); err != nil {
				return err
			}
			return s.call("GET /files?path=large", "", nil, io.Discard)
		})
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
	}
	s.table.ratio("The server's peak memory, 1 GiB up and down", fmt.Sprintf("%.0f MB", peaks[1]/1e6), "64 MiB", fmt.Sprintf("%.0f MB", peaks[0]/1e6), peaks[1]/peaks[0], 1.2)
	return nil
}

// peakMemory samples a process's own memory while work runs.
func peakMemory(pid int, work func() error) (peak float64, _ error) {
	done := make(chan error)
	go func() { done <- work() }()
	for tick := time.Tick(10 * time.Millisecond); ; {
		peak = max(peak, 1024*numberAfter(fmt.Sprintf("/proc/%d/status", pid), "\nRssAnon:"))
		select {
		case err := <-done:
			return peak, err
		case <-tick:
		}
	}
}
