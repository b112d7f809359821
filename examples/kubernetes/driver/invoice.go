//go:build linux

package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	core "k8s.io/api/core/v1"

	"github.com/writ-sandbox/writ/client"
)

// invoice plays the step of examples/invoice, against a service on the node.
func (d *demo) invoice() {
	var served atomic.Int64
	token, listener := rand.Text(), must(net.Listen("tcp", os.Getenv("NODE_ADDRESS")+":0"))
	defer listener.Close()
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // it ends with the listener
		if served.Add(1); r.Header.Get("Authorization") == "Bearer "+token {
			fmt.Fprint(w, "%PDF-1.4")
		}
	}))
	policy := strings.Replace(string(must(os.ReadFile("../invoice/policy.yaml"))), "127.0.0.1:8081", listener.Addr().String(), 1)
	must(d.PutPolicy(ctx, "invoices", []byte(policy)))
	must(d.PutSecret(ctx, "billing", token))

	spare, pooled := d.spare(), client.SandboxRequest{Policy: "invoices"}
	check(json.Unmarshal([]byte(get[core.PodTemplate]("podtemplate/writ-" + substrate).Annotations["writ/limits"]), &pooled.Limits))
	d.sandbox = must(d.CreateSandbox(ctx, pooled))
	pod := get[core.Pod]("pod/" + d.sandbox.Execution.Worker)
	claim("the sandbox got the pod that was ready", pod.Name, spare.Name)
	claim("its route has that pod's UID", d.sandbox.Execution.Pod, string(pod.UID))
	limits := pod.Spec.Containers[0].Resources.Limits
	claim("the pod's limits are the sandbox's and Writ's share", limits.Cpu().String()+" "+limits.Memory().String(), fmt.Sprintf("2100m %dMi", pooled.Limits.MemoryMB+192))
	claim("it runs under "+substrate, d.sandbox.Execution.Substrate, substrate)

	var request client.StepRequest
	check(json.Unmarshal(must(os.ReadFile("../invoice/request.json")), &request))
	const fetch = "curl -s -w '%{http_code}' https://billing.internal/invoices/42/pdf -o "
	step := must(d.OpenStep(ctx, d.sandbox.ID, request)).ID
	claim("curl fetches the invoice with a credential that it never has", d.shell(step, fetch+"/tmp/run-7f3a/42.pdf; cat /tmp/run-7f3a/42.pdf"), "200%PDF-1.4")
	claim("a POST is refused", d.shell(step, fetch+"/dev/null -X POST"), "403")
	claim("the pod's token and key are out of sight", d.shell(step, "ls -d /pod /data /opt/writ /usr 2>/dev/null"), "/usr\n")
	must(d.CloseStep(ctx, step))
	step = must(d.OpenStep(ctx, d.sandbox.ID, client.StepRequest{Step: "next_step"})).ID
	claim("the next step is refused the same fetch", d.shell(step, fetch+"/dev/null"), "403")
	must(d.CloseStep(ctx, step))
	claim("the service got that one request", served.Load(), 1)
	claim("the ledger names the pod", strings.Contains(d.ledger(), `"pod":"`+string(pod.UID)), true)
}

func (d *demo) ledger() string {
	export := must(d.Ledger(ctx, d.sandbox.Run))
	defer export.Close()
	return string(must(io.ReadAll(export)))
}

func (d *demo) shell(step, script string) string {
	return must(d.Exec(ctx, d.sandbox.ID, client.ExecRequest{Argv: []string{"sh", "-c", script}, Step: client.StepChoice{ID: step}})).Stdout
}
