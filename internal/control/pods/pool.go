package pods

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// The annotations of a pod template.
const (
	substrateKey = "writ/substrate"
	readyKey     = "writ/ready"
	limitsKey    = "writ/limits"
	overheadKey  = "writ/overhead"
	timeoutKey   = "writ/start-timeout"
)

// rootKey is the annotation from which a pod learns what to trust as the control plane.
const rootKey = "writ/root"

// pool is a pod template, with how many of its pods to keep ready, and for which limits.
type pool struct {
	template  core.PodTemplate
	substrate string
	ready     int
	// overhead is Writ's own share of each pod.
	limits, overhead store.Limits
	timeout          time.Duration
	// revision changes with anything that its pods would.
	revision string
}

func readPool(template core.PodTemplate) (pool, error) {
	const most = 10_000
	p, given := pool{template: template, substrate: cmp.Or(template.Annotations[substrateKey], identity.GVisor)}, template.Annotations
	var readyErr, timeoutErr error
	p.ready, readyErr = strconv.Atoi(cmp.Or(given[readyKey], "0"))
	p.timeout, timeoutErr = time.ParseDuration(cmp.Or(given[timeoutKey], "2m"))
	content, err := json.Marshal([]any{template.UID, p.substrate, given[overheadKey], template.Template})
	switch {
	case readyErr != nil || p.ready < 0 || p.ready > most:
		err = fmt.Errorf("%s must be a number from 0 to %d", readyKey, most)
	case timeoutErr != nil || p.timeout < time.Second:
		err = fmt.Errorf("%s must be a duration of at least 1s", timeoutKey)
	case len(template.Template.Spec.Containers) == 0:
		err = errors.New("it has no container")
	}
	if err = cmp.Or(err, identity.CheckSubstrate(p.substrate), readLimits(given, limitsKey, &p.limits), readLimits(given, overheadKey, &p.overhead)); err != nil {
		return p, fmt.Errorf("pod template %s: %w", template.Name, err)
	}
	p.limits, p.revision = p.limits.Or(lifecycle.DefaultLimits()), fmt.Sprintf("%.8x", sha256.Sum256(content))
	return p, nil
}

func readLimits(annotations map[string]string, key string, into *store.Limits) error {
	text := json.NewDecoder(strings.NewReader(cmp.Or(annotations[key], "{}")))
	if text.DisallowUnknownFields(); text.Decode(into) != nil || into.CPUs < 0 || min(into.MemoryMB, into.DiskMB) < 0 {
		return fmt.Errorf(`%s must be like {"cpus": 2, "memory_mb": 2048, "disk_mb": 4096}`, key)
	}
	return nil
}

// shape leaves out the limit on processes, which the guest keeps.
func (p pool) shape(limits store.Limits) string {
	return fmt.Sprint(p.revision, "/", limits.CPUs, "/", limits.MemoryMB, "/", limits.DiskMB)
}

// pod limits the template's first container to what a sandbox and Writ may use, and has it request no more than that.
func (p pool) pod(name string, limits store.Limits, root []byte) *core.Pod {
	template := p.template.Template.DeepCopy()
	pod := &core.Pod{ObjectMeta: meta.ObjectMeta{Name: name, Labels: template.Labels, Annotations: template.Annotations}, Spec: template.Spec}
	meta.SetMetaDataAnnotation(&pod.ObjectMeta, rootKey, base64.StdEncoding.EncodeToString(root))
	// kubectl drain refuses a pod without a controller.
	pod.OwnerReferences = []meta.OwnerReference{{APIVersion: "v1", Kind: "PodTemplate", Name: p.template.Name, UID: p.template.UID, Controller: new(true)}}
	resources := &pod.Spec.Containers[0].Resources
	if resources.Limits == nil {
		resources.Limits = core.ResourceList{}
	}
	// A snapshot passes through the disk with the memory once, and the files in it and beside it.
	diskMB := 3*limits.DiskMB + limits.MemoryMB
	if p.substrate == identity.Firecracker {
		// A microVM's own memory file and disk lie there too.
		diskMB += limits.DiskMB + limits.MemoryMB
	}
	for name, most := range map[core.ResourceName]*resource.Quantity{
		core.ResourceCPU:              resource.NewMilliQuantity(int64(math.Round((limits.CPUs+p.overhead.CPUs)*1000)), resource.DecimalSI),
		core.ResourceMemory:           resource.NewQuantity((limits.MemoryMB+p.overhead.MemoryMB)<<20, resource.BinarySI),
		core.ResourceEphemeralStorage: resource.NewQuantity((diskMB+p.overhead.DiskMB)<<20, resource.BinarySI),
	} {
		if resources.Limits[name] = *most; most.Cmp(resources.Requests[name]) < 0 {
			resources.Requests[name] = *most
		}
	}
	return pod
}
