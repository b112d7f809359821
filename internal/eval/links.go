package eval

import (
	"context"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

// dropLinksScript removes each of its arguments that leads into $0, to a directory above that, or through /proc.
// It follows a link hop by hop, since /proc shows the check other things than it shows this script.
const dropLinksScript = `
leads() {
	at= rest=$1 hops=0
	while [ -n "$rest" ]; do
		part=${rest%%/*}
		case $rest in */*) rest=${rest#*/} ;; *) rest= ;; esac
		case $part in '' | .) continue ;; ..) at=${at%/*}; continue ;; esac
		case $at/$part in /proc | "$0") return 0 ;; esac
		# A path that is too long cannot be told from one that is no link.
		[ $((${#at} + ${#part})) -lt 1000 ] || return 0
		if [ -L "$at/$part" ]; then
			[ $((hops += 1)) -le 40 ] && target=$(readlink "$at/$part" && echo .) || return 0
			case $target in /*) at= ;; esac
			rest=${target%?.}/$rest
		else
			at=$at/$part
		fi
	done
	case $0 in "$at"/*) return 0 ;; esac
	return 1
}
for link; do
	if leads "$link"; then rm -f "$link" || exit; fi
done`

// dropLinks keeps an agent from passing the check's own files off as its work.
func (t *trial) dropLinks(ctx context.Context, sandbox string) error {
	dirs := capability.DataDirectories()
	return t.inStep(ctx, sandbox, "drop links", dirs, func(step string) error {
		argv := append([]string{"find"}, dirs...)
		return t.runAsRoot(ctx, sandbox, step, append(argv, "-type", "l", "-exec", "sh", "-c", dropLinksScript, suite.CheckDir, "{}", "+")...)
	})
}
