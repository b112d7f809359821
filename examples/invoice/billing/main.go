// Command billing is the demo's service. It wants the token in BILLING_TOKEN,
// and prints its address and then each request that reaches it.
package main

import (
	"crypto/subtle"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr())
	want := []byte("Bearer " + os.Getenv("BILLING_TOKEN"))
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorised := subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) == 1
		fmt.Printf("%s %s%s authorised=%t\n", r.Method, r.Host, r.URL.EscapedPath(), authorised)
		if !authorised {
			http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/pdf")
		fmt.Fprintf(w, "%%PDF-1.4\n%% %s\n%%%%EOF\n", r.URL.EscapedPath())
	})))
}
