"""The real `farm serve`, on a free port."""

import re
from contextlib import contextmanager


@contextmanager
def served(project, *arguments, env=None):
    """Gives its address."""
    server = project.start("serve", "--port", "0", *arguments, env=env)
    try:
        line = server.stdout.readline()
        assert line, server.stderr.read()
        yield re.search(r"http://\S+(?=/)", line)[0]
    finally:
        server.terminate()
        _, err = server.communicate()
    assert "Traceback" not in err, err
