# Builds for aarch64, on a node of either CPU. farm brings the CUDA toolkit.
FROM debian:12

ARG PACKAGES="cargo cmake g++ make g++-aarch64-linux-gnu libstd-rust-dev:arm64"
RUN set -e; \
    dpkg --status $PACKAGES >/dev/null 2>&1 || { \
      dpkg --add-architecture arm64; \
      apt-get update; \
      apt-get install --yes --no-install-recommends $PACKAGES; \
    }
