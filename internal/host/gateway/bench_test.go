package gateway

import (
	"io"
	"net/http"
	"strconv"
	"testing"
)

// BenchmarkRequest times the guest's stack and the upstream too, since they share the process.
func BenchmarkRequest(b *testing.B) {
	for _, size := range []int{2, 32 << 20} {
		for _, protocol := range bothVersions {
			b.Run(strconv.Itoa(size)+"/"+protocol, func(b *testing.B) {
				w := apiWorld(b, publicOnly, func(c *Config) { c.Record = func(Record) error { return nil } })
				body := make([]byte, size)
				w.serveTLS(443, "api.test", func(rw http.ResponseWriter, _ *http.Request) { _, _ = rw.Write(body) }, protocol)
				client := w.client(protocol)
				b.SetBytes(int64(size))
				for b.Loop() {
					response := must(client.Get("https://api.test/public/x"))
					equal(b, "bytes", must(io.Copy(io.Discard, response.Body)), int64(size))
					check(b, response.Body.Close())
				}
			})
		}
	}
}
