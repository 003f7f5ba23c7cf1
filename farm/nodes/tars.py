"""The small tars that tell a node where to link its blobs."""

import gzip
import tarfile

from farm.jobs.tree import Tree

END = bytes(2 * tarfile.BLOCKSIZE)


def header(name: str, kind: bytes = tarfile.REGTYPE, *, size: int = 0, target: str = "") -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.size, member.linkname = kind, size, target
    member.mode = 0o755 if kind == tarfile.DIRTYPE else 0o644
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def tree_plan(tree: Tree) -> bytes:
    """Unpacked in our folder on a node, it lays the tree out under stage/ (scripts/trees.sh)."""
    stage = f"stage/{tree.digest()}"
    parts = [header(f"{stage}/tree", tarfile.DIRTYPE)]
    lists = {
        "blobs": sorted({entry.content for entry in tree if entry.is_file}),
        "programs": [f"./{entry.path}" for entry in tree if entry.kind == "program"],
    }
    for name, items in lists.items():
        text = "".join(f"{item}\0" for item in items).encode()
        parts += [header(f"{stage}/{name}", size=len(text)), text, padding(len(text))]
    # Links come last, so that no file is written through one.
    for entry in sorted(tree, key=lambda entry: entry.kind == "link"):
        place = f"{stage}/tree/{entry.path}"
        if entry.is_file:
            parts.append(header(place, tarfile.LNKTYPE, target=f"blobs/{entry.content}"))
        elif entry.kind == "link":
            parts.append(header(place, tarfile.SYMTYPE, target=entry.content))
        else:
            parts.append(header(place, tarfile.DIRTYPE))
    return gzip.compress(b"".join([*parts, END]), compresslevel=1, mtime=0)


def output_links(folder: str, tree: Tree) -> bytes:
    """Unpacked in our folder on a node, it adds the files under `folder` to the blob cache."""
    paths = {entry.content: entry.path for entry in tree if entry.is_file}
    links = (
        header(f"blobs/{sha256}", tarfile.LNKTYPE, target=f"{folder}/{path}")
        for sha256, path in paths.items()
    )
    return b"".join([*links, END])
