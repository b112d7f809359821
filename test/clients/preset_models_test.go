//go:build clients && linux

package clients_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPresetAnthropicAsksModelsAndReachesNoFilesOrAccount(t *testing.T) {
	text := func(text string) object { return object{"type": "text", "text": text} }
	message := func(content ...object) object {
		return object{"type": "message", "role": "assistant", "content": append([]object{}, content...), "usage": object{"input_tokens": 1, "output_tokens": 1}}
	}
	delta := func(text string) object {
		return object{"type": "content_block_delta", "index": 0, "delta": object{"type": "text_delta", "text": text}}
	}
	api := modelAPI{
		preset: "anthropic", host: "api.anthropic.com", header: "X-Api-Key", placeholder: "ANTHROPIC_API_KEY",
		answers: map[string]object{"/v1/messages": message(text(greeting)), "/v1/messages/count_tokens": {"input_tokens": 7}},
		streams: map[string]stream{"/v1/messages": {
			before: []object{{"type": "message_start", "message": message()}, {"type": "content_block_start", "index": 0, "content_block": text("")}, delta("first")},
			after:  []object{delta("second"), {"type": "content_block_stop", "index": 0}, {"type": "message_stop"}},
		}},
	}
	server, output := api.run(t,
		"GET /v1/files", "GET /v1/files/file_1/content", "POST /v1/files", "POST /v1/messages/batches", "GET /v1/organizations/api_keys")
	contains(t, output, strings.Repeat(greeting+"\n7\nfirst second\n", 2)+"small\n")
	server.receivedOnly(t,
		"POST /v1/messages", "POST /v1/messages/count_tokens", "POST /v1/messages", "GET /v1/models/resume",
		"POST /v1/messages?beta=true", "POST /v1/messages/count_tokens?beta=true", "POST /v1/messages?beta=true", "GET /v1/models/resume",
		"GET /v1/models?limit=1")
}

func TestPresetOpenAIAsksModelsAndReachesNoFilesOrAccount(t *testing.T) {
	chunk := func(text string) []object { return []object{{"choices": []object{{"delta": object{"content": text}}}}} }
	delta := func(text string) []object { return []object{{"type": "response.output_text.delta", "delta": text}} }
	api := modelAPI{
		preset: "openai", host: "api.openai.com", header: "Authorization", prefix: "Bearer ", placeholder: "OPENAI_API_KEY",
		answers: map[string]object{
			"/v1/responses":              {"output": []object{{"type": "message", "content": []object{{"type": "output_text", "text": greeting}}}}},
			"/v1/responses/input_tokens": {"input_tokens": 7},
			"/v1/responses/compact":      {"id": "compacted"},
			"/v1/chat/completions":       {"choices": []object{{"message": object{"content": greeting}}}},
			"/v1/embeddings":             {"data": []object{{"embedding": []float64{0.5}}}},
		},
		streams: map[string]stream{"/v1/responses": {delta("first"), delta("second")}, "/v1/chat/completions": {chunk("first"), chunk("second")}},
	}
	server, output := api.run(t,
		"GET /v1/files", "POST /v1/files", "GET /v1/responses/resp_1", "GET /v1/chat/completions", "DELETE /v1/models/small", "GET /v1/organization/admin_api_keys")
	contains(t, output, strings.Repeat(greeting+"\n7\ncompacted\nfirst second\n", 2)+greeting+"\nfirst second\n[0.5]\nsmall\n")
	var want []string
	for _, query := range []string{"", "?beta=true"} {
		want = append(want, "POST /v1/responses"+query, "POST /v1/responses/input_tokens"+query, "POST /v1/responses/compact"+query,
			"POST /v1/responses"+query, "GET /v1/models/resume")
	}
	server.receivedOnly(t, append(want,
		"POST /v1/chat/completions", "POST /v1/chat/completions", "GET /v1/models/resume", "POST /v1/embeddings", "GET /v1/models")...)
}

// modelAPI stands for a provider. Its answers and streams are by path, and have only the fields that the SDKs need.
type modelAPI struct {
	preset, host                string
	header, prefix, placeholder string
	answers                     map[string]object
	streams                     map[string]stream
}

// stream has server-sent events. Between its halves the server waits until the client asks for the model
// "resume", so a gateway that buffered them would stall it.
type stream struct{ before, after []object }

// run runs the preset's script in testdata, which must be denied these requests, each "METHOD /path".
func (m modelAPI) run(t *testing.T, denied ...string) (server *service, output string) {
	server = serve(t, m.host, m.handler(t))
	server.credential = object{"env": secretVariable, "header": m.header, "prefix": m.prefix, "placeholder": m.placeholder}
	for i := range denied {
		denied[i] = strings.Replace(denied[i], " ", " "+m.host, 1)
	}
	// The SDKs' debug log has the headers of each response.
	flags := []string{"--mount", tool(t, "sdks") + ":/mnt/sdks", "--env", "PYTHONPATH=/mnt/sdks", "--env", strings.ToUpper(m.preset) + "_LOG=debug"}
	output = step{m.preset, []*service{server}, flags}.run(t, `python3 /mnt/testdata/ask_`+m.preset+`.py 2>log || { cat log; exit 1; }
cat log; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n'`, denied...)
	contains(t, output, "\n"+m.placeholder+"=")
	if strings.Contains(output, secret) {
		t.Errorf("the sandbox saw the key:\n%s", output)
	}
	return server, output
}

func (m modelAPI) handler(t *testing.T) http.HandlerFunc {
	resume := make(chan struct{}, 1)
	return func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Values(m.header); !slices.Equal(got, []string{m.prefix + secret}) {
			t.Errorf("%s %s came with %s %q", r.Method, r.RequestURI, m.header, got)
		}
		var request struct{ Stream bool }
		if r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&request) != nil {
			t.Errorf("the body of %s is not JSON", r.RequestURI)
		}
		answer := m.answers[r.URL.Path]
		switch {
		case request.Stream:
			m.streams[r.URL.Path].send(t, w, resume)
			return
		case r.URL.Path == "/v1/models/resume":
			resume <- struct{}{}
			answer = object{"id": "resume"}
		case r.URL.Path == "/v1/models":
			answer = object{"data": []object{{"id": "small"}}}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func (s stream) send(t *testing.T, w http.ResponseWriter, resume <-chan struct{}) {
	w.Header().Set("Content-Type", "text/event-stream")
	write := func(events []object) {
		for _, event := range events {
			if name, named := event["type"]; named {
				fmt.Fprintf(w, "event: %s\n", name)
			}
			fmt.Fprintf(w, "data: %s\n\n", asJSON(t, event))
		}
		_ = http.NewResponseController(w).Flush()
	}
	write(s.before)
	select {
	case <-resume:
		write(s.after)
	case <-time.After(30 * time.Second):
		t.Error("the client did not get the first events while the stream was open")
	}
}
