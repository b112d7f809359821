//go:build clients && linux

package clients_test

import (
	"encoding/base64"
	"strings"
	"testing"
)

// github has a credential that can do anything, so only the preset holds git back.
func github(t *testing.T) repository {
	remote := gitServer(t, "github.com", "Basic "+base64.StdEncoding.EncodeToString([]byte("x-access-token:"+secret)))
	remote.credential = object{"env": secretVariable, "basic": object{"user": "x-access-token"}}
	return remote
}

func TestPresetGitCloneFetchesOneRepositoryAndCannotPush(t *testing.T) {
	remote := github(t)
	before := git(t, remote.dir, "rev-parse", "main")
	output := step{preset: "git-clone:repo=acme/site", services: []*service{remote.service}}.run(t, `git clone -q --depth 1 https://github.com/acme/site shallow
git clone -q https://github.com/acme/site.git; cd site; git fetch -q; cat README
`+commit+`refused git push -q
refused git clone -q https://github.com/acme/site-private.git`,
		"GET github.com/acme/site.git/info/refs", "GET github.com/acme/site-private.git/info/refs")
	contains(t, output, greeting)
	remote.received(t, "POST /acme/site/git-upload-pack", "POST /acme/site.git/git-upload-pack")
	remote.receivedNothingWith(t, "receive-pack", "site-private")
	if after := git(t, remote.dir, "rev-parse", "main"); after != before {
		t.Errorf("main went from %s to %s", before, after)
	}
}

func TestPresetGitPushWritesOneRepositoryAndCannotFetch(t *testing.T) {
	remote := github(t)
	output := step{preset: "git-push:repo=acme/site", services: []*service{remote.service}}.run(t, `git init -q --initial-branch=topic work; cd work
`+commit+`git push -q https://github.com/acme/site.git topic; git push -q https://github.com/acme/site topic:copy
refused git push -q https://github.com/acme/site-private.git topic
refused git fetch -q https://github.com/acme/site.git`,
		"GET github.com/acme/site-private.git/info/refs", "GET github.com/acme/site.git/info/refs")
	for pushed := range strings.SplitSeq(git(t, remote.dir, "rev-parse", "topic", "copy"), "\n") {
		contains(t, output, " commit "+pushed)
	}
	remote.receivedNothingWith(t, "upload-pack", "site-private")
}
