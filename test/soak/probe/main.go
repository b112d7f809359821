// Command probe is what the soak runs in sandboxes. All that it says carries its execution's host name.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

func main() {
	// Under gVisor, waking a second thread costs more than this program's work.
	runtime.GOMAXPROCS(1)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "serve":
		err = http.ListenAndServe("127.0.0.1:8000", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, marker(), " ", r.URL.Path)
		}))
	case len(args) == 1 && args[0] == "echo":
		fmt.Println("ready")
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			fmt.Println(marker(), lines.Text())
		}
	case len(args) == 4 && args[0] == "call":
		err = call(args[1], args[2], args[3])
	default:
		err = fmt.Errorf("usage: probe serve | probe echo | probe call TAG OTHER-TAG COUNT, not %q", args)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func marker() string {
	name, _ := os.Hostname() // an empty one fails the soak's check
	return name
}

// callTime keeps a command short on a slow machine, since a replica that is stopping waits only so long for one.
const callTime = 10 * time.Second

// connections is how many of a command's requests are under way at once.
const connections = 16

// call makes requests, without end if times is 0, and each tenth under the other tag. Go's client repeats no POST by itself.
func call(tag, other, times string) error {
	count, err := strconv.ParseInt(times, 10, 64)
	if err != nil {
		return err
	}
	var (
		made      atomic.Int64
		calling   sync.WaitGroup
		reporting sync.Mutex
	)
	output, began := bufio.NewWriterSize(os.Stdout, 64<<10), time.Now()
	report := json.NewEncoder(output)
	for i := range connections {
		var protocols http.Protocols
		protocols.SetHTTP1(true)
		protocols.SetHTTP2(i == 0)
		calling.Go(func() {
			caller, connected := &http.Client{Timeout: time.Minute, Transport: &http.Transport{Protocols: &protocols}}, marker()
			for n := made.Add(1); count == 0 || (n <= count && time.Since(began) < callTime); n = made.Add(1) {
				under := tag
				if n%10 == 0 {
					under = other
				}
				from := marker()
				path := fmt.Sprint("/", under, "/", from, "/", tag, ".", n)
				sent := time.Now()
				status, body := post(caller, path)
				// A move may cut a request, but not leave it hanging.
				moved := status == 0 && time.Since(sent) < caller.Timeout && renamed(connected)
				reporting.Lock()
				_ = report.Encode(map[string]any{"path": path, "marker": from, "status": status, "body": body, "moved": moved}) // Flush tells
				reporting.Unlock()
				if connected = from; moved {
					connected = marker()
				} else if status == 0 {
					return
				}
			}
		})
	}
	calling.Wait()
	return output.Flush()
}

// renamed waits a little, since a restored process runs before its execution has a name.
func renamed(from string) bool {
	for tries := 0; tries < 300 && marker() == from; tries++ {
		time.Sleep(10 * time.Millisecond)
	}
	return marker() != from
}

// post gives the status 0 with an error's text.
func post(caller *http.Client, path string) (status int, body string) {
	response, err := caller.Post("https://api.soak.test"+path, "text/plain", strings.NewReader(path))
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(answer)
}
