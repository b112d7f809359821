package identity_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/identity"
)

var own = identity.Route{Sandbox: "box", Generation: 7, Worker: "one", Substrate: "gvisor", Attempt: 2}

// Reflection holds a field that is added later to the same rules.
func TestW2EveryFieldIsCompared(t *testing.T) {
	if err := own.Admit(own); err != nil {
		t.Fatalf("its own route: %v", err)
	}
	for field := range reflect.TypeFor[identity.Route]().Fields() {
		want := identity.ErrRefreshRoute
		if field.Name == "Sandbox" {
			want = identity.ErrDeny
		}
		other := own
		if value := reflect.ValueOf(&other).Elem().FieldByIndex(field.Index); value.CanInt() {
			value.SetInt(value.Int() + 1)
		} else {
			value.SetString(value.String() + "x")
		}
		if here, there := own.Admit(other), other.Admit(own); !errors.Is(here, want) || !errors.Is(there, want) {
			t.Errorf("another %s: got %v and %v, want %v", field.Name, here, there, want)
		}
		if other.String() == own.String() {
			t.Errorf("%s does not show its %s", own, field.Name)
		}
	}
}

func TestW2AReceiverWithAnIncompleteRouteAdmitsNothing(t *testing.T) {
	for field := range reflect.TypeFor[identity.Route]().Fields() {
		if field.Name == "Pod" {
			continue // only routes on Kubernetes have one
		}
		partial := own
		reflect.ValueOf(&partial).Elem().FieldByIndex(field.Index).SetZero()
		if err := partial.Admit(partial); !errors.Is(err, identity.ErrDeny) {
			t.Errorf("no %s: got %v, want a denial", field.Name, err)
		}
	}
}

func TestW5AnotherSandboxIsDeniedWhateverElseDiffers(t *testing.T) {
	err := own.Admit(identity.Route{Sandbox: "other", Generation: 8, Worker: "two", Substrate: "firecracker", Attempt: 1})
	if !errors.Is(err, identity.ErrDeny) || errors.Is(err, identity.ErrRefreshRoute) {
		t.Fatalf("got %v, want only a denial", err)
	}
}

func TestARouteWithoutAPodIsWrittenAsItAlwaysWas(t *testing.T) {
	route := identity.Route{Sandbox: "s", Generation: 1, Worker: "w", Substrate: identity.GVisor, Attempt: 2}
	encoded, _ := json.Marshal(route)
	if got := string(encoded) + route.String(); got != `{"sandbox":"s","generation":1,"worker":"w","substrate":"gvisor","attempt":2}s/1.2@w/gvisor` {
		t.Errorf("got %s", got)
	}
	inPod := route
	if inPod.Pod = "uid"; inPod.Continues(route) || inPod.String() == route.String() {
		t.Error("the pod is not a part of the epoch, or of the guest's identity")
	}
}
