package history

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// Describe names an action as --allow would, such as "GET billing.internal/invoices/42".
func Describe(a ledger.Action) string {
	if a.IsInbound() {
		return fmt.Sprint("port ", a.Port)
	}
	place := a.Host
	if isWebPort := a.Method != "" && (a.Port == 80 || a.Port == 443); a.Port != 0 && !isWebPort {
		place = net.JoinHostPort(a.Host, strconv.Itoa(a.Port))
	}
	place += a.Path
	what := cmp.Or(a.Method, a.Protocol) + " " + place
	switch {
	case a.IsDriven():
		return strings.Join(slices.DeleteFunc([]string{a.Protocol, a.Method, a.App, a.Arm, place}, func(word string) bool { return word == "" }), " ")
	case a.Tool != "":
		what = "mcp " + place + " " + a.Tool
	case a.MCP != "":
		what = "mcp " + place + " (" + a.MCP + ")"
	}
	if what = strings.TrimSpace(what); a.Driver != "" {
		what += " from the " + a.Driver
	}
	return what
}
