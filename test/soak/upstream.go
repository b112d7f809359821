//go:build linux

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
)

const upstreamAddress = upstreamIP + ":8080"

// arrival is a request that the upstream got. Its path is /TAG/MARKER/NAME.
type arrival struct {
	path, credential string
	// late is set if the end of its tag's step had been confirmed.
	late bool
}

// upstream answers with the path, and logs what it gets by its tag.
type upstream struct {
	http.Server

	mu       sync.Mutex
	arrivals map[string][]arrival
	ended    map[string]bool
}

func startUpstream() (*upstream, error) {
	listener, err := net.Listen("tcp", upstreamAddress)
	if err != nil {
		return nil, err
	}
	u := &upstream{arrivals: map[string][]arrival{}, ended: map[string]bool{}}
	u.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // it has arrived either way
		u.record(r.URL.Path, r.Header.Get("Authorization"))
		fmt.Fprint(w, r.URL.Path)
	})
	go u.Serve(listener) //nolint:errcheck // until it is closed
	return u, nil
}

func tagOf(path string) string {
	tag, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return tag
}

func (u *upstream) record(path, credential string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	tag := tagOf(path)
	u.arrivals[tag] = append(u.arrivals[tag], arrival{path, credential, u.ended[tag]})
}

func (u *upstream) expectNoMore(tag string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ended[tag] = true
}

func (u *upstream) hasHeard(tag string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.arrivals[tag]) > 0
}

// take removes a tag's arrivals from the log.
func (u *upstream) take(tag string) []arrival {
	u.mu.Lock()
	defer u.mu.Unlock()
	defer delete(u.arrivals, tag)
	return u.arrivals[tag]
}

func (u *upstream) untaken() (count int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, arrivals := range u.arrivals {
		count += len(arrivals)
	}
	return count
}
