"""These tests need a real GPU and its machine's own nvcc. With no GPU they skip, even in CI."""

import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def gpu():
    query = ["nvidia-smi", "--query-gpu=uuid,compute_cap", "--format=csv,noheader"]
    answer = shutil.which(query[0]) and subprocess.run(query, capture_output=True, text=True)
    if not answer or answer.returncode or not answer.stdout.strip():
        pytest.skip("this machine has no GPU")
    uuid, capability = answer.stdout.splitlines()[0].split(", ")
    return uuid, capability.replace(".", "")
