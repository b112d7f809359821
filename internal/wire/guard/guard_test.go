package guard

import (
	"bufio"
	"bytes"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

type keyless struct{}

func (keyless) Keys() (none signing.KeySet)            { return none }
func (keyless) Admit(*http.Request, grant.Grant) error { return nil }

func TestARefusalLeavesItsConnectionFitForTheNextCall(t *testing.T) {
	mux := http.NewServeMux()
	Protect(mux, keyless{}, CommandService, http.NotFoundHandler())
	server := httptest.NewServer(mux)
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	answers := bufio.NewReader(conn)
	for _, size := range []int{100, 270_000, 100, 100} {
		request := httptest.NewRequest(http.MethodPost, pb.CommandServiceInputProcedure, bytes.NewReader(make([]byte, size)))
		sendErr := request.Write(conn)
		response, err := http.ReadResponse(answers, request)
		if sendErr != nil || err != nil || Verdict(response) == nil {
			t.Fatalf("with %d bytes: %v, %v, %v", size, sendErr, response, err)
		}
		response.Body.Close()
	}
}
