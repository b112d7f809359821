//go:build linux

package testbed

import (
	"cmp"
	"os"

	"github.com/writ-sandbox/writ/internal/authority/identity"
)

// Substrate is what the servers and workers of tests run guests under: WRIT_TEST_SUBSTRATE, or else gVisor.
var Substrate = cmp.Or(os.Getenv("WRIT_TEST_SUBSTRATE"), identity.GVisor)

// Emulated is set by test/emulated/run.
var Emulated = os.Getenv("WRIT_TEST_EMULATED") != ""
