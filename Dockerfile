# Debian 12, Ubuntu 22.04 or later. The result takes its libraries from there, and has no shell.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
# The packages come first, so that a change to the sources reuses this layer.
COPY Makefile ./
COPY .packaging .packaging
RUN .packaging/packages.sh install make && make packages
COPY . .
RUN make --jobs "$(nproc)" && .packaging/image-root.sh build/lapse /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
# That is every interface, so it starts only with LAPSE_TOKEN or LAPSE_NO_AUTH=true.
ENV LAPSE_LISTEN=:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=3s --start-period=5s CMD ["/usr/bin/lapse", "--health-check"]
ENTRYPOINT ["/usr/bin/lapse"]
