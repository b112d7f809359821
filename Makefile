# The host calls into every thread at once to drop its privileges, which Go can do only without cgo.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X main.version=$(VERSION)
BIN ?= bin
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
TOOLS := $(CURDIR)/.tools
# Builds use a mended copy of gVisor; see tools/mendgvisor.
export GOWORK := $(TOOLS)/go.work

# Development tools, built into .tools on first use.
golangci-lint := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.13.2
buf := github.com/bufbuild/buf/cmd/buf@v1.72.0
protoc-gen-go := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
protoc-gen-connect-go := connectrpc.com/connect/cmd/protoc-gen-connect-go@v1.21.1

.PHONY: workspace build build-race demo bench soak dist images lint generate check-generated clean
.PHONY: test test-all test-race test-rootless test-clients test-browser test-desktop test-robot test-python test-evals test-e2b
.PHONY: test-console test-operations test-examples test-release test-soak test-kubernetes test-firecracker lane-with-apt lane-without-apt

build: workspace
	go build -ldflags '$(LDFLAGS)' -o $(BIN)/ ./cmd/...

workspace:
	GOWORK=off go run ./tools/mendgvisor $(GOWORK)

demo: build
	examples/invoice/run

# Go's cache of results does not see the programs that tests run.
test: build
	WRIT_TEST_BIN=$(abspath $(BIN)) go test -count=1 -timeout 30m ./...

test-all: build
	test/services $(MAKE) test
	$(MAKE) -j2 --output-sync=recurse lane-with-apt lane-without-apt
	$(MAKE) -o build test-rootless test-soak demo test-desktop test-examples test-kubernetes

# These suites mostly wait, so two run at once. Only one may use apt-get, which takes a lock.
lane-with-apt:
	$(MAKE) -j1 -o build test-clients test-e2b test-browser test-console test-operations

lane-without-apt:
	$(MAKE) -j1 -o build test-python test-evals test-robot

test-clients: build
	test/clients/run

test-browser: build
	test/browser/run
	examples/browser/run

test-console: build
	test/console/run

test-operations: build
	test/operations/run

test-python: build
	test/python/run

test-evals: build
	test/evals/run

test-e2b: build
	test/e2b/run

# 77 means that this machine cannot hold a cluster, and the example has said why.
test-kubernetes: build
	examples/kubernetes/run || [ $$? = 77 ]

# It skips without WRIT_FIRECRACKER. With it, it takes hours: see docs/firecracker.md.
test-firecracker:
	test/emulated/conformance

test-desktop: build
	test/desktop/run
	examples/desktop/run

test-robot: build
	test/robot/run

test-examples: build
	MOVES=5 examples/move/run
	examples/eval/run

test-soak: build
	test/soak/run -planned 10000 -faults 5000 -hasty -limit 15m || [ $$? = 77 ]

test-release:
	test/release

# Not beside apt-get: a worker empties its pool when the machine's programs change, and the pool's tests would fail.
test-rootless: build
	test/rootless

# writ-host and writ-guest stay as they are, since the race detector needs cgo.
build-race: workspace
	CGO_ENABLED=1 go build -race -o $(TOOLS)/race/ ./cmd/writ

test-race: build build-race
	cp bin/writ-host bin/writ-guest $(TOOLS)/race/
	CGO_ENABLED=1 GORACE=halt_on_error=1 WRIT_TEST_BIN=$(TOOLS)/race go test -race -short -count=1 -timeout 20m \
		./client/... ./internal/control/... ./internal/host/bridge ./internal/host/gateway/... ./internal/host/journal ./internal/worker/...
	CGO_ENABLED=1 GORACE=halt_on_error=1 WRIT_TEST_BIN=$(TOOLS)/race go test -race -short -count=1 -timeout 20m -run '^Test(C[78]|W[689])' ./test/e2e

bench: build
	bench/install
	test/desktop/install
	examples/browser/install >/dev/null
	go run ./bench

soak: build
	test/soak/run

dist: workspace
	LDFLAGS='$(LDFLAGS)' deploy/dist $(VERSION) $(PLATFORMS)

images: build
	go run ./tools/images -bin $(BIN) -repository '$(or $(REPOSITORY),localhost)' -tag '$(or $(TAG),dev)' -packages '$(PACKAGES)' -o dist/images.tar

lint: workspace $(TOOLS)/golangci-lint
	GOARCH=arm64 go vet ./internal/guest/bare
	$(TOOLS)/golangci-lint run

generate: $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-connect-go
	cd internal/wire && PATH=$(TOOLS):$$PATH buf generate $(GENERATE_FLAGS)

check-generated:
	rm -rf $(TOOLS)/generated
	$(MAKE) generate GENERATE_FLAGS='--output $(TOOLS)/generated'
	diff -r internal/wire/pb $(TOOLS)/generated/pb

$(TOOLS)/%:
	GOWORK=off GOBIN=$(TOOLS) go install $($*)

clean:
	rm -rf bin dist $(TOOLS)
