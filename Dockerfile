# One image with every binary and nothing else: no shell, and no user but 65532.
#
#   docker build -t cadastre:0.1.0 .    builds from source
#   scripts/image.sh target/debug TAG   takes binaries that are already built, and pulls nothing

ARG RUST_IMAGE=rust:1.95-bookworm

FROM scratch AS empty
ENV PATH=/usr/local/bin
USER 65532:65532
LABEL org.opencontainers.image.title=cadastre org.opencontainers.image.licenses=Apache-2.0
CMD ["allocator", "--help"]

# Its context is a folder that scripts/rootfs.sh has filled. It comes before the stage that pulls,
# because the classic builder runs every stage up to its target.
FROM empty AS local
COPY . /

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --workspace --exclude cadastre-tests --exclude cadastre-layout \
    --exclude cadastre-simulation --locked --release --bins \
 && scripts/rootfs.sh target/release /rootfs

FROM empty
COPY --from=build /rootfs /
