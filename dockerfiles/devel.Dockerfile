# Builds releases: CUDA, CMake, and host compilers for both x86_64 and aarch64.
# nvidia/cuda is published for both CPUs, so this builds on either.
# The base sets the oldest glibc that the release runs on: Ubuntu 22.04 has 2.35.
ARG BASE=nvidia/cuda:13.0.0-devel-ubuntu22.04
FROM ${BASE}

ARG PACKAGES="ca-certificates cmake g++ git make ninja-build"
RUN set -e; \
    case "$(uname -m)" in \
      x86_64) cross=g++-aarch64-linux-gnu ;; \
      *) cross=g++-x86-64-linux-gnu ;; \
    esac; \
    dpkg --status $PACKAGES $cross >/dev/null 2>&1 || { \
      apt-get update; \
      DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $PACKAGES $cross; \
      rm -rf /var/lib/apt/lists/*; \
    }

# The base asks for every GPU. A job that needs one is given one.
ENV CUDA_HOME=/usr/local/cuda NVIDIA_VISIBLE_DEVICES=void
ENTRYPOINT []
CMD ["bash"]
