# A user's machine at its barest, for smoke tests: a C and C++ runtime, and nothing of CUDA.
# Give the oldest distribution that the release promises as BASE, and list it under [hosts] images.
ARG BASE=ubuntu:22.04
FROM ${BASE}

# Anything here that a user may lack would hide a missing library.
RUN set -e; \
    for program in nvcc gcc g++; do \
      if command -v $program; then echo "this base is not clean: it has $program"; exit 1; fi; \
    done; \
    if [ -e /usr/local/cuda ]; then echo "this base is not clean: it has CUDA"; exit 1; fi

ENV NVIDIA_VISIBLE_DEVICES=void
USER 65534:65534
ENTRYPOINT []
CMD ["sh"]
