# An image that stands in for the official Service Bus emulator's: see docs/packaging.md.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN scripts/dist.sh --binary /out/peeklock "${TARGETOS:-linux}/${TARGETARCH:-$(go env GOARCH)}" && mkdir /out/empty

FROM scratch
# The roots are for an OpenID Connect issuer or a collector of spans.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/peeklock /usr/local/bin/peeklock
# A new volume at /data takes its owner from here. The home holds the local CA of a server in memory.
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /home/peeklock
ENV HOME=/home/peeklock PATH=/usr/local/bin
USER 65532:65532
EXPOSE 5672 5300
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s CMD ["peeklock", "health"]
ENTRYPOINT ["peeklock", "emulator"]
