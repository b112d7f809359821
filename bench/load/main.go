// Command load makes GET requests over kept-alive connections, and prints how many nanoseconds they took together.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
)

func main() {
	connections := flag.Int("connections", 1, "how many at once")
	requests := flag.Int("requests", 1, "on each")
	size := flag.Int64("size", 0, "of each answer")
	proxy := flag.String("proxy", "", "its address")
	flag.Parse()
	transport := &http.Transport{MaxIdleConnsPerHost: *connections, DisableCompression: true, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	if *proxy != "" {
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: *proxy})
	}
	client := &http.Client{Transport: transport, Timeout: time.Minute}
	var all errgroup.Group
	began := time.Now()
	for range *connections {
		all.Go(func() (err error) {
			for i := 0; i < *requests && err == nil; i++ {
				err = get(client, flag.Arg(0), *size)
			}
			return err
		})
	}
	if err := all.Wait(); err != nil {
		log.Fatal(err)
	}
	fmt.Print(int64(time.Since(began)))
}

func get(client *http.Client, url string, size int64) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	got, err := io.Copy(io.Discard, response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || got != size) {
		err = fmt.Errorf("%s, with %d bytes", response.Status, got)
	}
	return err
}
