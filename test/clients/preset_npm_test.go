//go:build clients && linux

package clients_test

import "testing"

func TestPresetNPMInstallsAndCannotPublish(t *testing.T) {
	registry := npmRegistry(t, "registry.npmjs.org")
	// A machine's own npmrc can lie under /usr, and must neither help nor hinder.
	output := step{preset: "npm", services: []*service{registry}}.run(t, `export npm_config_globalconfig=/dev/null npm_config_update_notifier=false
mkdir app; cd app; echo '{"name": "app", "version": "1.0.0"}' >package.json
npm install @scope/greeting; node -e 'require("@scope/greeting")'
echo '//registry.npmjs.org/:_authToken=made-up' >.npmrc
refused npm publish
refused npm token list`,
		// The install succeeds without its audit.
		"POST registry.npmjs.org/-/npm/v1/security/*",
		"PUT registry.npmjs.org/app", "GET registry.npmjs.org/-/npm/v1/tokens")
	contains(t, output, greeting)
	registry.received(t, "GET /@scope%2fgreeting", "GET "+npmTarballPath)
	registry.receivedNothingWith(t, "POST ", "PUT ", "/tokens")
}
