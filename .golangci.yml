version: "2"

run:
  build-tags: [clients]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/writ-sandbox/writ]

linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, misspell, nolintlint, revive, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    generated: strict
  settings:
    errcheck:
      exclude-functions: [crypto/rand.Read, "(*github.com/coder/websocket.Conn).CloseNow"]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point only toward authority and wire. Each part may import itself, and what it is listed with here.
    depguard:
      rules:
        authority:
          files: ["**/internal/authority/**"]
          list-mode: lax
          allow: [github.com/writ-sandbox/writ/internal/authority]
          deny: &writ [{pkg: github.com/writ-sandbox/writ, desc: it lies across a trust boundary}]
        authority-is-pure:
          files: ["**/internal/authority/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: os, desc: authority does no I/O}
            - {pkg: database/sql, desc: authority does no I/O}
        wire:
          files: ["**/internal/wire/**"]
          list-mode: lax
          allow: [github.com/writ-sandbox/writ/internal/authority, github.com/writ-sandbox/writ/internal/wire]
          deny: *writ
        guest:
          files: ["**/internal/guest/**"]
          list-mode: lax
          allow: [github.com/writ-sandbox/writ/internal/authority, github.com/writ-sandbox/writ/internal/wire, github.com/writ-sandbox/writ/internal/guest]
          deny: *writ
        host:
          files: ["**/internal/host/**"]
          list-mode: lax
          allow: [github.com/writ-sandbox/writ/internal/authority, github.com/writ-sandbox/writ/internal/wire, github.com/writ-sandbox/writ/internal/host]
          deny: *writ
        worker:
          files: ["**/internal/worker/**"]
          list-mode: lax
          allow: [github.com/writ-sandbox/writ/internal/authority, github.com/writ-sandbox/writ/internal/wire, github.com/writ-sandbox/writ/internal/worker]
          deny: *writ
        gate:
          files: ["**/internal/gate/**"]
          list-mode: lax
          allow:
            - github.com/writ-sandbox/writ/internal/authority
            - github.com/writ-sandbox/writ/internal/gate
            - github.com/writ-sandbox/writ/internal/host/journal
            - github.com/writ-sandbox/writ/internal/wire
            - github.com/writ-sandbox/writ/internal/worker/uplink
          deny: *writ
        control:
          files: ["**/internal/control/**"]
          list-mode: lax
          allow:
            - github.com/writ-sandbox/writ/internal/authority
            - github.com/writ-sandbox/writ/internal/control
            - github.com/writ-sandbox/writ/internal/testbed/images
            - github.com/writ-sandbox/writ/internal/testbed/services
            - github.com/writ-sandbox/writ/internal/wire
          deny: *writ
        api:
          files: ["**/internal/api/**"]
          list-mode: lax
          allow:
            - github.com/writ-sandbox/writ/client
            - github.com/writ-sandbox/writ/internal/api
            - github.com/writ-sandbox/writ/internal/authority
            - github.com/writ-sandbox/writ/internal/control
            - github.com/writ-sandbox/writ/internal/wire
          deny: *writ
        users-of-the-client:
          files: ["**/internal/cli/**", "**/client/*.go"]
          list-mode: lax
          allow: [github.com/writ-sandbox/writ/client, github.com/writ-sandbox/writ/internal/authority, github.com/writ-sandbox/writ/internal/cli, github.com/writ-sandbox/writ/internal/eval,
            github.com/writ-sandbox/writ/internal/wire/durable]
          deny: *writ
        eval:
          files: ["**/internal/eval/**"]
          list-mode: lax
          allow:
            - github.com/writ-sandbox/writ/client
            - github.com/writ-sandbox/writ/internal/authority
            - github.com/writ-sandbox/writ/internal/cli/display
            - github.com/writ-sandbox/writ/internal/cli/timeline
            - github.com/writ-sandbox/writ/internal/cli/transfer
            - github.com/writ-sandbox/writ/internal/eval
            - github.com/writ-sandbox/writ/internal/wire/durable
          deny: *writ

issues:
  max-same-issues: 0
