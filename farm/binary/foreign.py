"""Windows and macOS binaries, of which only the CPU and the extent are read."""

from farm.binary.span import Span

MACH_O_MAGIC = b"\xcf\xfa\xed\xfe"
UNIVERSAL_MAGIC = b"\xca\xfe\xba\xbe"  # Mach-O for several CPUs, which is read as plain data
_MACH_O_CPUS = {0x01000007: "x86_64", 0x0100000C: "aarch64"}
_PE_CPUS = {0x8664: "x86_64", 0xAA64: "aarch64", 0x14C: "i386"}
_LC_SEGMENT_64 = 0x19


def is_pe(file: Span) -> bool:
    head = file.head(64)
    if len(head) < 64 or not head.startswith(b"MZ"):
        return False
    return file.head(4, int.from_bytes(head[60:], "little")) == b"PE\0\0"


def pe_cpu(file: Span) -> str:
    """Also makes sure that no section is cut off."""
    (header,) = file.unpack("<I", 60, "the PE header")
    machine, count, extra = file.unpack("<4xHH12xH2x", header, "the PE header")
    for size, offset in file.table("<16xII16x", header + 24 + extra, count, "the PE section table"):
        file.part(offset, size, "a PE section")
    return _PE_CPUS.get(machine, f"machine {machine}")


def mach_o_cpu(file: Span) -> str:
    """Also makes sure that no segment is cut off."""
    machine, count = file.unpack("<4xI8xI12x", 0, "the Mach-O header")
    offset = 32
    for _ in range(min(count, 4096)):
        command, size = file.unpack("<II", offset, "a Mach-O command")
        if command == _LC_SEGMENT_64:
            start, length = file.unpack("<40xQQ", offset, "a Mach-O command")
            file.part(start, length, "a Mach-O segment")
        offset += size
    return _MACH_O_CPUS.get(machine, f"machine {machine}")
