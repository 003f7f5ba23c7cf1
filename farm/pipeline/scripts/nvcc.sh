#!/bin/sh
# The nvcc that sccache is given. sccache 0.16 first preprocesses the source for a key under which
# it stores nothing, since it keeps only nvcc's inner steps. That call is answered at once.
case "$*" in
*" -E -Xcompiler=-P") echo "no key $$" ;;
*) exec "$FARM_NVCC" "$@" ;;
esac
