package eval

import (
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

func TestAnApprovalWithinCapabilitiesRaisesNoBudget(t *testing.T) {
	narrow := suite.Approval{Rule: "more", Within: []capability.Capability{{Type: capability.FS, Mount: "/srv", Mode: capability.Write}}}
	files, raise := []client.Capability{client.Write("/srv")}, client.Amounts{Requests: 1000}
	if !approves(narrow, &client.Escalation{Rule: "more", Beyond: files}) || !approves(suite.Approval{Rule: "more"}, &client.Escalation{Rule: "more", Raise: raise}) {
		t.Error("what the task approves was denied")
	}
	for _, beyond := range [][]client.Capability{nil, files} {
		if approves(narrow, &client.Escalation{Rule: "more", Beyond: beyond, Raise: raise}) {
			t.Errorf("more budget was approved, beside %v", beyond)
		}
	}
}
