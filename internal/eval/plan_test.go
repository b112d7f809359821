package eval_test

import (
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/eval"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

func TestNoAgentIsGivenAKeyOrACredentialUnderAnyName(t *testing.T) {
	for name, value := range map[string]string{"WRIT_KEY": "e2b_0123456789\n", "HEADER": "Bearer e2b_0123456789", "TOKEN": "hunter2", "MODEL": "small"} {
		t.Setenv(name, value)
	}
	p, err := policy.Parse([]byte("upstreams: {api.internal: {credential: {env: TOKEN}}}"))
	if err != nil {
		t.Fatal(err)
	}
	for setting, want := range map[string]string{
		"HEADER": "the harness's own key", "TOKEN": "the credential for api.internal", "OTHER=hunter2": "the credential", "UNSET_HERE": "is not set", "MODEL": "",
	} {
		_, err := eval.NewPlan(t.Context(), suite.Suite{Policy: suite.Source{Document: &p}, Agents: []suite.Agent{{Env: []string{setting}}}}, nil, false)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", setting, err, want)
		}
	}
}
