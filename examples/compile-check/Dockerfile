FROM nvidia/cuda:12.6.0-devel-ubuntu22.04
RUN command -v cargo || { apt-get update && apt-get install --yes --no-install-recommends cargo; }
