import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest


@pytest.fixture
def served(tmp_path):
    (tmp_path / "kernels-1/src").mkdir(parents=True)
    (tmp_path / "kernels-1/src/a.txt").write_text("fetched")
    archive = shutil.make_archive(tmp_path / "www/k", "gztar", tmp_path, "kernels-1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with open(archive, "rb") as file, HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        yield f"http://127.0.0.1:{server.server_port}/k.tar.gz", sha256
        server.shutdown()


def recipe(url, sha256):
    return f"""
        [project]
        name = "app"
        [[source.fetch]]
        url = "{url}"
        sha256 = "{sha256}"
        path = "vendor"
        unpack = true
        [build]
        run = "grep fetched vendor/src/a.txt"
        """


def test_a_download_is_unpacked_and_fetched_once(project, served, tmp_path):
    project.write("farm.toml", recipe(*served))
    assert project.build().json["verdict"] == "ready"
    shutil.rmtree(tmp_path / "www")
    assert project.build("--no-cache").json["verdict"] == "ready"


def test_a_wrong_hash_or_address_is_refused_without_its_token(project, served):
    url, sha256 = served
    project.write("farm.toml", recipe(url, "0" * 64))
    assert f"has the hash {sha256}" in project.build().json["error"]
    project.write("farm.toml", recipe(f"{url}.gone?token=hush", sha256))
    ran = project.build()
    assert (ran.code, "answers 404" in ran.err, "hush" in ran.err) == (2, True, False)
