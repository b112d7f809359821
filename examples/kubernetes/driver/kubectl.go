//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"
)

func kubectl(args ...string) string { return kubectlWith(nil, args...) }

// kubectlWith gives it an object as its input.
func kubectlWith(object any, args ...string) string {
	command := exec.Command("kubectl", args...)
	command.Stdin, command.Stderr = bytes.NewReader(must(json.Marshal(object))), os.Stderr
	return string(must(command.Output()))
}

func get[T any](args ...string) (object T) {
	check(json.Unmarshal([]byte(kubectl(append([]string{"get", "--output", "json"}, args...)...)), &object))
	return object
}

func awaitDeleted(pod string) {
	kubectl("wait", "--for", "delete", "pod/"+pod, "--timeout", patience.String())
}

// mainProcess is that of a pod's container, as this node numbers it.
func mainProcess(pod core.Pod) int {
	container := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	_, rest, _ := strings.Cut(string(must(exec.Command("ctr", "-n", "k8s.io", "tasks", "list").Output())), container)
	fields := strings.Fields(rest)
	require(container != "" && len(fields) > 0, "pod %s has no process", pod.Name)
	return must(strconv.Atoi(fields[0]))
}

// runToItsEnd starts a pod that Writ has not ordered, and returns its log.
func runToItsEnd(name string, annotations map[string]string, spec core.PodSpec) (log string, phase core.PodPhase) {
	pod := core.Pod{Spec: spec}
	pod.APIVersion, pod.Kind, pod.Name, pod.Annotations, pod.Spec.RestartPolicy = "v1", "Pod", name, annotations, core.RestartPolicyNever
	kubectlWith(pod, "create", "--filename", "-")
	kubectl("wait", "--for", "jsonpath={.status.containerStatuses[0].state.terminated}", "pod/"+name, "--timeout", patience.String())
	await("pod "+name+" has ended", func() bool {
		phase = get[core.Pod]("pod/" + name).Status.Phase
		return phase == core.PodSucceeded || phase == core.PodFailed
	})
	return kubectl("logs", name), phase
}
