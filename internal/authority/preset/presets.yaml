# Each preset is a list of http capabilities, one for each host of each entry.
# The parameter `host` replaces every host, and takes `mirror` in place of `allow` where there is one.
# {repo} is the parameter `repo`, with and without .git.
- name: anthropic
  summary: Send messages to the Anthropic API, count tokens and list models
  allow:
    - {hosts: [api.anthropic.com], methods: [POST], paths: [/v1/messages, /v1/messages/count_tokens]}
    - {hosts: [api.anthropic.com], methods: [POST], paths: [/v1/messages, /v1/messages/count_tokens], query: {beta: ["true"]}}
    - {hosts: [api.anthropic.com], methods: [GET], paths: ["/v1/models/**"]}
- name: apt
  summary: Download Debian and Ubuntu packages
  allow:
    - hosts: [deb.debian.org, security.debian.org, archive.ubuntu.com, security.ubuntu.com, ports.ubuntu.com]
      methods: [GET, HEAD]
      paths: ["/**/dists/**", "/**/pool/**"]
  # Each mirror has a layout of its own.
  mirror: &downloads
    - {methods: [GET, HEAD], paths: ["/**"]}
- name: git-clone
  summary: Clone and fetch one repository over HTTP, without pushing
  allow:
    - {hosts: [github.com], methods: [GET], paths: ["/{repo}/info/refs"], query: {service: [git-upload-pack]}}
    - {hosts: [github.com], methods: [POST], paths: ["/{repo}/git-upload-pack"]}
- name: git-push
  summary: Push to one repository over HTTP
  allow:
    - {hosts: [github.com], methods: [GET], paths: ["/{repo}/info/refs"], query: {service: [git-receive-pack]}}
    - {hosts: [github.com], methods: [POST], paths: ["/{repo}/git-receive-pack"]}
- name: go
  summary: Download Go modules and check their sums
  allow:
    - {hosts: [proxy.golang.org], methods: [GET, HEAD], paths: ["/**"]}
    - {hosts: [sum.golang.org], methods: [GET, HEAD], paths: [/latest, "/lookup/**", "/tile/**"]}
    # The proxy redirects to signed URLs in this bucket for large modules and toolchains.
    - {hosts: [storage.googleapis.com], methods: [GET, HEAD], paths: ["/proxy-golang-org-prod/**"]}
  mirror: *downloads
- name: npm
  summary: Download npm packages
  allow:
    # Metadata and tarballs, without and with a scope. An account's tokens, teams and organisations lie deeper under /-/.
    # /*/* also takes /-/whoami, /-/ping and /-/stage, since a wildcard is a whole segment.
    - {hosts: [registry.npmjs.org], methods: [GET, HEAD], paths: ["/*", "/*/*", "/*/-/**", "/*/*/-/**"]}
  mirror: *downloads
- name: openai
  summary: Ask the OpenAI API for responses, chat completions and embeddings, count tokens and list models
  allow:
    - {hosts: [api.openai.com], methods: [POST], paths: [/v1/chat/completions, /v1/embeddings, /v1/responses, /v1/responses/compact, /v1/responses/input_tokens]}
    - {hosts: [api.openai.com], methods: [POST], paths: [/v1/responses, /v1/responses/compact, /v1/responses/input_tokens], query: {beta: ["true"]}}
    - {hosts: [api.openai.com], methods: [GET], paths: ["/v1/models/**"]}
- name: pip
  summary: Download Python packages
  allow:
    - {hosts: [pypi.org], methods: [GET, HEAD], paths: ["/simple/**", "/pypi/*/json", "/pypi/*/*/json"]}
    - {hosts: [files.pythonhosted.org], methods: [GET, HEAD], paths: ["/packages/**"]}
  mirror: *downloads
