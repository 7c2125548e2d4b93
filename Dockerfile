# Any image with Go 1.26 or later, a shell, coreutils and CA roots at Debian's path.
ARG BUILDER=golang:1.26

FROM --platform=$BUILDPLATFORM $BUILDER AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /image/usr/local/bin/router \
      -ldflags "-s -w -X github.com/wasmrouter/wasmrouter/internal/version.release=$VERSION" ./cmd/router \
 && mkdir -p /empty /image/usr/share/doc/wasmrouter \
 && GOARCH=$TARGETARCH scripts/notices >/image/usr/share/doc/wasmrouter/THIRD_PARTY_NOTICES

FROM scratch
COPY --from=build /image/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY LICENSE /usr/share/doc/wasmrouter/
COPY --from=build --chown=65532:65532 /empty /data

# All that the router writes goes to the volume, so the root can be read-only.
ENV PATH=/usr/local/bin XDG_CACHE_HOME=/data/cache TMPDIR=/data
VOLUME /data
WORKDIR /data
USER 65532:65532

HEALTHCHECK --interval=10s --timeout=5s --start-period=1m CMD ["router", "health"]
ENTRYPOINT ["router"]
CMD ["run", "/etc/router"]
