"""Single files from the package index that pip is set up for."""

import subprocess
import sys
from pathlib import Path

from farm.errors import Fault, ProjectError

_NO_SUCH_VERSION = "No matching distribution"
_UNREACHABLE = ("Retrying", "ConnectionError", "Could not fetch URL", "from versions: none")


def download_wheels(requirements: list[str], cpu: str, folder: Path) -> list[Path]:
    """For Linux on `cpu`, with no dependencies."""
    tags = ["manylinux2014", "manylinux2010", *(f"manylinux_2_{n}" for n in range(12, 40))]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-cache-dir"]
    command += ["--only-binary=:all:", "--disable-pip-version-check", f"--dest={folder}"]
    command += [f"--platform={tag}_{cpu}" for tag in tags]
    done = subprocess.run(
        [*command, "--", *requirements],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode == 0:
        return sorted(folder.glob("*.whl"))
    wanted = " ".join(requirements)
    if _NO_SUCH_VERSION in done.stderr and not any(sign in done.stderr for sign in _UNREACHABLE):
        raise ProjectError(f"the package index has no {wanted} for {cpu}", fix="check the version")
    raise Fault(
        f"cannot fetch {wanted}: {(done.stderr.strip().splitlines() or ['pip failed'])[-1]}",
        fix="check that `pip download` works on this machine",
    )


def file_url(project: str, sha256: str) -> str:
    """Read from the index itself, since pip would run a source distribution's own code."""
    import html
    import re
    from urllib.parse import urljoin

    import requests

    page = f"{_index().rstrip('/')}/{re.sub(r'[-_.]+', '-', project).lower()}/"
    answer = requests.get(page, headers={"Accept": "text/html"}, timeout=60)
    if answer.status_code != 404:
        answer.raise_for_status()
        for link in re.findall(r'href="([^"]+)"', answer.text):
            if link.endswith(f"#sha256={sha256}"):
                return urljoin(answer.url, html.unescape(link))
    raise ProjectError(
        f"the package index has no file of {project} with the hash {sha256}",
        fix="check the name and the hash",
    )


def _index() -> str:
    settings = subprocess.run(
        [sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True, check=False
    ).stdout
    values = dict(line.split("=", 1) for line in settings.splitlines() if "=" in line)
    for section in (":env:", "download", "global"):
        if index := values.get(f"{section}.index-url"):
            return index.strip("'\"")
    return "https://pypi.org/simple"
