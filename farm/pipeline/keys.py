"""Cache keys and job ids, made from the values that they stand for."""

import hashlib

import msgspec


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()
