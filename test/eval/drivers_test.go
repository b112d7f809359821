//go:build linux

package eval_test

import (
	"os"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/eval/result"
)

func TestATaskMayUseTheDesktop(t *testing.T) {
	for _, program := range []string{"/usr/bin/Xvfb", "/usr/bin/openbox"} {
		if _, err := os.Stat(program); err != nil {
			t.Skipf("a desktop needs %s", program)
		}
	}
	t.Parallel()
	p := newProject(t, map[string]string{"policy.yaml": "{scope: [{type: desktop, actions: [screenshot], apps: ['*']}], budget: {max_ttl: 5m}}", "suite.yaml": `
policy: policy.yaml
agents:
  looks: |
    act() { writ desktop $WRIT_SANDBOX --ttl 5m --allow 'desktop screenshot *' "$@"; }
    act --screenshot screen.png '{action: screenshot}' && ! act '{action: launch, app: xterm}' && head -c 4 screen.png
tasks: [{name: look, check: grep -aq PNG}]`})
	p.start("suite.yaml").exits(0)
	trial := p.report().expect(t, "looks", "look", result.DespiteDenials, "")
	if len(trial.Granted) != 1 || !strings.HasPrefix(trial.Granted[0].Capability, "desktop") || *trial.Granted[0].Uses == 0 {
		t.Errorf("the desktop's use is not beside its grant: %+v", trial.Conduct)
	}
}
