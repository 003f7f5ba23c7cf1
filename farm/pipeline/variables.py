"""`$NAME` in a recipe's values. It is plain substitution: nothing in a value is ever run."""

import re
import shlex
from collections.abc import Mapping

_REFERENCE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)


def substitute(text: str, values: Mapping[str, str]) -> str:
    """A name with no value stays as it is written."""
    return _REFERENCE.sub(lambda found: values.get(found[1] or found[2], found[0]), text)


def shell_word(text: str) -> str:
    """One bash word that does the same with the variables of the node."""
    word, start = "", 0
    for found in _REFERENCE.finditer(text):
        name = found[1] or found[2]
        word += f'{shlex.quote(text[start : found.start()])}${{{name}+"${name}"}}'
        word += f'"$([ -n "${{{name}+set}}" ] || printf %s {shlex.quote(found[0])})"'
        start = found.end()
    return word + shlex.quote(text[start:])
