# shellcheck shell=bash
# Checksums the node's own headers, which earlier shards read. One that is gone is left out.
tr '\n' '\0' <"$FARM_WORK/headers" | xargs -0 cksum >"$FARM_WORK/out/outside" 2>/dev/null
exit 0
