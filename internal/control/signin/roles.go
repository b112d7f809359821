package signin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/ids"
)

// mapping gives the members of a group a role in a tenant.
type mapping struct{ group, role, tenant string }

// parseMapping reads GROUP=ROLE or GROUP=ROLE@TENANT. A group's name may hold both signs.
func parseMapping(text string) (mapping, error) {
	at := strings.LastIndex(text, "=")
	role, tenant, hasTenant := strings.Cut(strings.TrimSpace(text[at+1:]), "@")
	m := mapping{strings.TrimSpace(text[:max(at, 0)]), role, cmp.Or(tenant, access.DefaultTenant)}
	if m.group == "" || !slices.Contains([]string{access.Admin, access.Agent, access.Approver}, role) || (hasTenant && ids.CheckName("tenant", tenant) != nil) {
		return m, fmt.Errorf("--oidc-role has %q, which is not GROUP=ROLE or GROUP=ROLE@TENANT with the role admin, agent or approver", text)
	}
	return m, nil
}

// roleOf returns the first mapping that fits, or one without a role.
func roleOf(mappings []mapping, groups []string) mapping {
	for _, m := range mappings {
		if slices.Contains(groups, m.group) {
			return m
		}
	}
	return mapping{}
}
