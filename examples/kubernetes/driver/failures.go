//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/writ-sandbox/writ/client"
)

func (d *demo) evict() {
	d.terminal = openTerminal(d.Client, d.sandbox.ID)
	old := get[core.Pod]("pod/" + d.sandbox.Execution.Worker)
	eviction := map[string]any{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": map[string]string{"name": old.Name}}
	claim("the terminal carries on, and loses and repeats no line", d.terminal.typeDuring(func() {
		kubectlWith(eviction, "create", "--raw", "/api/v1/namespaces/default/pods/"+old.Name+"/eviction", "--filename", "-")
		d.awaitNextPod()
		awaitDeleted(old.Name)
	}), true)
	claim("the sandbox is in its second generation", d.sandbox.Execution.Generation, 2)
	d.refuseOldIdentity(old)
}

func (d *demo) killReplica() {
	bystander := must(d.other.CreateSandbox(ctx, client.SandboxRequest{Limits: client.Limits{MemoryMB: 256}}))
	theirs, victim, moved := openTerminal(d.Client, bystander.ID), mainProcess(d.otherPod), make(chan error, 1)
	go func() {
		_, err := d.other.Move(ctx, d.sandbox.ID, client.Placement{})
		moved <- err
	}()
	var starting client.Sandbox
	for ; starting.State != "starting"; time.Sleep(5 * time.Millisecond) {
		require(len(moved) == 0, "the move was over before it could be interrupted")
		starting = d.now()
	}
	check(syscall.Kill(victim, syscall.SIGKILL))
	claim("the call to that replica fails", <-moved != nil, true)
	claim("another sandbox's terminal carries on", theirs.typeDuring(func() { d.awaitNextPod() }), true)
	claim("that sandbox's route is as it was", must(d.Sandbox(ctx, bystander.ID)).Execution, bystander.Execution)
	starting.Execution.Attempt++
	claim("the move is finished in the pod where it was starting, at the next attempt", d.sandbox.Execution, starting.Execution)
	claim("the moved terminal carries on", d.terminal.typeLine(), true)
	check(d.DeleteSandbox(ctx, bystander.ID))
	awaitDeleted(bystander.Execution.Worker)
	fmt.Println("  ok  a deleted sandbox's pod is deleted")
}

func (d *demo) drain() {
	kubectl("drain", "node1", "--delete-emptydir-data", "--pod-selector", "app.kubernetes.io/component=sandbox", "--timeout", "100s")
	claim("within the grace period it is saved, and waits for a pod", d.now().State, "placing")
	kubectl("uncordon", "node1")
	d.awaitNextPod()
	claim("once the node is back, the terminal carries on", d.terminal.typeLine(), true)
}

func (d *demo) killWorker() {
	var pod core.Pod
	await("the pod's status names its container", func() bool {
		pod = get[core.Pod]("pod/" + d.sandbox.Execution.Worker)
		return pod.Status.Phase == core.PodRunning
	})
	check(syscall.Kill(mainProcess(pod), syscall.SIGKILL))
	d.awaitNextPod()
	claim("the sandbox goes back to its snapshot, in a new pod", d.shell("", "echo up"), "up\n")
	claim("its ledger has no gap", strings.Contains(d.ledger(), `"kind":"gap"`), false)
}

func (d *demo) stopAPIServer() {
	server, terminal := must(strconv.Atoi(os.Getenv("API_SERVER_PID"))), openTerminal(d.Client, d.sandbox.ID)
	check(syscall.Kill(server, syscall.SIGSTOP))
	var refusal *client.Error
	claim("a terminal carries on", terminal.typeDuring(func() {
		_, err := d.CreateSandbox(ctx, client.SandboxRequest{Limits: client.Limits{MemoryMB: 256}})
		require(errors.As(err, &refusal), "a sandbox that needs a new pod got %v", err)
	}), true)
	claim("a sandbox that needs a new pod is refused", refusal.Code, "unavailable")
	step := must(d.OpenStep(ctx, d.sandbox.ID, client.StepRequest{Step: "meanwhile"})).ID
	claim("a step opens and runs", d.shell(step, "echo up"), "up\n")
	claim("the sandbox can be paused", must(d.Pause(ctx, d.sandbox.ID)).State, "paused")
	check(syscall.Kill(server, syscall.SIGCONT))
	claim("when the API server is back, it resumes", must(d.Resume(ctx, d.sandbox.ID, client.Resumption{})).State, "running")
	check(d.DeleteSandbox(ctx, d.sandbox.ID))
}
