"""Makes a failure anywhere in a pipe count, except being cut off by a reader that has had enough.

`pipefail` alone fails `yes | head -1`, and no trap can mend that inside `&&`, `if` or `$(...)`.
So each writer of a pipe is wrapped in the script itself. Line numbers stay as they are.
"""

from collections.abc import Iterator

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_PREFIX = b"farm_writer "
_OPEN = b"( farm_e=$-; set +e; ( [[ $farm_e != *e* ]] || set -e; "
_CLOSE = b" ); farm_forgive $? )"
_BASH = Language(tree_sitter_bash.language())


def forgive_sigpipe(text: str) -> str:
    """What the parser does not understand is left alone, and so keeps plain `pipefail`."""
    script = text.encode()
    insertions = [
        insertion
        for writer in _writers(Parser(_BASH).parse(script).root_node)
        for insertion in _wrapping(writer)
    ]
    for offset, words in sorted(insertions, key=lambda insertion: insertion[0], reverse=True):
        script = script[:offset] + words + script[offset:]
    return script.decode()


def _writers(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        pending += node.named_children
        if node.has_error:
            continue
        if node.type == "pipeline":
            members = [child for child in node.named_children if child.type != "comment"]
            yield from map(_last_command, members[:-1])
        elif node.type == "heredoc_redirect" and node.parent:
            # The parser puts the rest of `cat <<END | head` inside the redirection.
            piped = any(child.type == "pipeline" for child in node.named_children)
            if piped and (body := node.parent.child_by_field_name("body")):
                yield _last_command(body)


def _last_command(node: Node) -> Node:
    """The parser reads `a && b >x | c` as if all of `a && b >x` were piped."""
    while True:
        if node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
            node = body
        elif node.type in ("list", "pipeline", "negated_command"):
            node = node.named_children[-1]
        else:
            return node


def _wrapping(writer: Node) -> list[tuple[int, bytes]]:
    if writer.type == "command":
        name = writer.child_by_field_name("name")
        if name and name.text == b"time":  # a keyword, and no command
            arguments = writer.children_by_field_name("argument")
            name = next((word for word in arguments if word.text != b"-p"), None)
        return [(name.start_byte, _PREFIX)] if name else []
    return [(writer.start_byte, _OPEN), (writer.end_byte, _CLOSE)]
