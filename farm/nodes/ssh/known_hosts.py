"""OpenSSH's known_hosts files. paramiko's reader knows no patterns, authorities or revocations."""

import base64
import hmac
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from msgspec import Struct

Standing = Literal["trusted", "unknown", "changed", "revoked"]


class Known(Struct, frozen=True):
    marker: str  # "@cert-authority", "@revoked" or ""
    kind: str
    key: str  # base64


def read_known(files: Iterable[Path], name: str) -> list[Known]:
    """What the files say about one host."""
    known = []
    for file in files:
        try:
            lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except OSError:
            continue
        for words in map(str.split, lines):
            marker = words.pop(0) if words and words[0].startswith("@") else ""
            if len(words) >= 3 and not words[0].startswith("#") and names(words[0], name):
                known.append(Known(marker, words[1], words[2]))
    return known


def names(patterns: str, name: str) -> bool:
    """Whether a line's first field covers the host."""
    if patterns.startswith("|1|"):
        try:
            salt, digest = map(base64.b64decode, patterns[3:].split("|"))
        except ValueError:
            return False
        return hmac.digest(salt, name.encode(), "sha1") == digest
    matching = [
        pattern
        for pattern in patterns.lower().split(",")
        if re.fullmatch(
            re.escape(pattern.lstrip("!")).replace(r"\*", ".*").replace(r"\?", "."), name
        )
    ]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def standing(known: list[Known], key: str, certificate: str, host: str) -> Standing:
    """`certificate` is the one that the host showed with its key, as "TYPE BASE64", or ""."""
    authority = _authority(certificate, host) if certificate else ""
    if any(line.marker == "@revoked" and line.key in (key, authority) for line in known):
        return "revoked"
    if {("", key), ("@cert-authority", authority)} & {(line.marker, line.key) for line in known}:
        return "trusted"
    return "changed" if any(not line.marker for line in known) else "unknown"


def _authority(text: str, host: str) -> str:
    """The key that signed the certificate, if that is valid now and for this host."""
    try:
        certificate = serialization.load_ssh_public_identity(text.encode())
        if not isinstance(certificate, serialization.SSHCertificate):
            return ""
        certificate.verify_cert_signature()
    except (ValueError, InvalidSignature, UnsupportedAlgorithm):
        return ""
    if (
        certificate.type != serialization.SSHCertificateType.HOST
        or not certificate.valid_after <= time.time() < certificate.valid_before
        or host.encode() not in certificate.valid_principals
        or certificate.critical_options
    ):
        return ""
    signer = certificate.signature_key()
    line = signer.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return line.split()[1].decode()
