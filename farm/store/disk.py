"""What the store asks of its disk: that it is local, and has room."""

import os
import re
import shutil
from pathlib import Path

from farm.errors import StoreError

# SQLite's write-ahead log needs shared memory and working locks, which these do not promise.
_NETWORK = re.compile(
    r"nfs4?|cifs|smb3|smbfs|afs|ceph|lustre|gpfs|beegfs|glusterfs|panfs|wekafs|ocfs2|gfs2|davfs"
    r"|fuse\.(sshfs|glusterfs|ceph(-fuse)?|s3fs|gcsfuse|rclone|juicefs)"
)
_FULL_BELOW = 1 << 20


def refuse_network_disk(home: Path, mounts: Path = Path("/proc/self/mounts")) -> None:
    try:
        table = os.fsdecode(mounts.read_bytes())
    except OSError:
        return
    kind = _file_system(home.resolve(), table)
    if _NETWORK.fullmatch(kind):
        raise StoreError(
            f"the store is on a network disk ({kind}), where its database could be damaged",
            where=str(home),
            fix="set FARM_HOME to a folder on a local disk",
        )


def is_full(home: Path) -> bool:
    return shutil.disk_usage(home).free < _FULL_BELOW


def _file_system(folder: Path, table: str) -> str:
    kinds = {}
    for line in table.splitlines():
        if len(fields := line.split(" ")) > 2:
            point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), fields[1])
            kinds[point] = fields[2]
    return next((kinds[str(at)] for at in (folder, *folder.parents) if str(at) in kinds), "")
