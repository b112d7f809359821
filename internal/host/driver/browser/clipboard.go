package browser

import (
	"net/http"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// The protocol's modifiers, and Windows's codes for keys.
const (
	control, meta, shift = 2, 4, 8
	insertKey, deleteKey = 0x2d, 0x2e
)

func namesClipboard(command string) bool {
	command = strings.ToLower(command)
	return strings.HasPrefix(command, "paste") || command == "copy" || command == "cut" || strings.HasPrefix(command, "yank")
}

// usesClipboard reports whether a key going down would copy, cut or paste.
func usesClipboard(c command) bool {
	modifiers, code := param[int32](c, "modifiers"), param[int32](c, "windowsVirtualKeyCode")
	key, commands := param[string](c, "key"), param[[]string](c, "commands")
	if slices.ContainsFunc(commands, namesClipboard) {
		return true
	}
	// Chromium looks a shortcut up by the low half of the code, with the high half among the modifiers. A char has its text for a code.
	text := strings.ToUpper(param[string](c, "text") + param[string](c, "unmodifiedText"))
	isLetter := slices.Contains([]int32{'C', 'V', 'X'}, code) || strings.ContainsAny(text, "CVX")
	return param[string](c, "type") != "keyUp" && (code>>16 != 0 || namesClipboard(key) ||
		modifiers&(control|meta) != 0 && (isLetter || code == insertKey) ||
		modifiers&shift != 0 && (code == insertKey || code == deleteKey))
}

// checkPermissions lets a site's script use the clipboard if the step may on all of the site's pages.
func (g *grant) checkPermissions(c command) (a attempt) {
	origin := param[string](c, "origin")
	for _, permission := range param[[]string](c, "permissions") {
		switch {
		case permission == "geolocation": // it is whatever the client says
		case permission != "clipboardReadWrite" && permission != "clipboardSanitizedWrite":
			return attempt{action: anyCommand, denial: refuse("the relay does not grant the permission %.40q", permission)}
		case !isWeb(origin) || strings.ContainsAny(origin, "?#") || strings.Count(strings.TrimSuffix(origin, "/"), "/") != 2:
			return attempt{action: capability.Clipboard, denial: refuse("a permission for the clipboard must name an origin")}
		default:
			// Only a pattern for the whole site takes a query at its root.
			a = g.try(http.MethodGet, strings.TrimSuffix(origin, "/")+"/?", capability.Clipboard)
		}
	}
	return a
}
