// Guestserver answers on port 8000 with the request that it got, and echoes after an upgrade.
// Given a URL, it also keeps a download open.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:8000")
	if err != nil {
		log.Fatal(err)
	}
	for _, url := range os.Args[1:] {
		go func() {
			if response, err := http.Get(url); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
			}
		}()
	}
	fmt.Println("listening")
	log.Fatal(http.Serve(listener, http.HandlerFunc(answer)))
}

func answer(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		w.Header()["Set-Cookie"] = r.URL.Query()["cookie"]
		_ = r.Write(w)
		return
	}
	if conn, input, err := http.NewResponseController(w).Hijack(); err == nil {
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
		_, _ = io.Copy(conn, input)
	}
}
