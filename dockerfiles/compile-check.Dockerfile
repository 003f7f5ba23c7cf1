# Compiles and links CUDA code on a machine with no GPU and no driver, for [[check]] steps.
ARG BASE=nvidia/cuda:13.0.0-devel-ubuntu22.04
FROM ${BASE}

ARG PACKAGES="g++ make"
RUN set -e; \
    dpkg --status $PACKAGES >/dev/null 2>&1 || { \
      apt-get update; \
      DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $PACKAGES; \
      rm -rf /var/lib/apt/lists/*; \
    }

# The toolkit's stubs let -lcuda link. They are for the linker alone: nothing may load them.
ENV CUDA_HOME=/usr/local/cuda LIBRARY_PATH=/usr/local/cuda/lib64/stubs NVIDIA_VISIBLE_DEVICES=void

# A toolkit that refuses its host compiler fails here, once, and not in every check.
RUN cd /tmp \
    && echo '__global__ void kernel() {} int main() { kernel<<<1, 1>>>(); }' > try.cu \
    && nvcc try.cu -o try \
    && rm try.cu try

ENTRYPOINT []
CMD ["bash"]
