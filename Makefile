GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)

# The race detector needs cgo, and so a C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),yes)
# Under the race detector, wazero's compiler would take a minute for each Go filter, so it is
# left unwatched. Add no package that links sync.Map: the linker may then pick that package's
# unwatched copy of it, and the detector reports races that are not there.
UNWATCHED := $(addprefix github.com/tetratelabs/wazero/internal/engine/wazevo/,ssa frontend backend/...)
RACE_FLAGS := -race $(foreach package,$(UNWATCHED),-gcflags='$(package)=-race=false')

.PHONY: build dist test lint tools bench soak

build:
	CGO_ENABLED=0 go build -trimpath -o bin/router ./cmd/router

# For example: make dist VERSION=v1.0.0 PLATFORMS=linux/arm64
dist:
	scripts/dist $(PLATFORMS)

test: tools
	go test $(if $(RACE),$(RACE_FLAGS)) -parallel 4 -timeout 18m ./...

tools:
	scripts/install-brokers
	scripts/install-rust
	scripts/install-monitoring-tools

lint: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "Run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	$(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@

# For example: make bench BENTO=~/bin/bento BENCH_FLAGS='-row js-js -runs 5'
bench: build
	go run ./bench -router bin/router $(if $(BENTO),-bento $(BENTO)) $(BENCH_FLAGS)

# For example: make soak SOAK=10m SOAK_FLAGS='-soak-seed 2'
SOAK ?= 1h
soak:
	scripts/install-brokers
	CGO_ENABLED=0 go test ./internal/e2e -run '^TestSoak$$' -v -count 1 -timeout 0 -soak $(SOAK) -soak-rate 100 $(SOAK_FLAGS)
