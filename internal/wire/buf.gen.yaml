version: v2
clean: true
plugins:
  - local: protoc-gen-go
    out: pb
    opt: module=github.com/writ-sandbox/writ/internal/wire/pb
  - local: protoc-gen-connect-go
    out: pb
    opt:
      - module=github.com/writ-sandbox/writ/internal/wire/pb
      - package_suffix
      - simple
