FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
# The image's Go may be a patch release behind go.mod.
ENV GOTOOLCHAIN=auto CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags="-s -w" -o /out/loader ./cmd/loader

# This base has CA certificates, time zones, /tmp and a user with a home, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/loader /usr/local/bin/loader
# By number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
WORKDIR /home/nonroot
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/loader"]
CMD ["--help"]
