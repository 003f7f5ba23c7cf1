FROM nvidia/cuda:13.0.0-devel-ubuntu22.04

ARG PACKAGES="python3-pip python3-setuptools python3-wheel"
RUN dpkg --status $PACKAGES >/dev/null 2>&1 || \
    { apt-get update && apt-get install --yes --no-install-recommends $PACKAGES; }

# farm fills these in together, and hands the build that very commit. Nothing here clones.
ARG FARM_REPO
ARG FARM_REF
ENV SCALE_ORIGIN="$FARM_REPO@$FARM_REF"
