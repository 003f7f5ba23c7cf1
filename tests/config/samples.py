RECIPE = """\
[project]
name = "app"
version = "1.4.0"

[env]
PIN = "a6ec712"

[cuda]
archs = "80;90a"
archs_from = "TORCH_CUDA_ARCH_LIST"
toolkit = "13.0"

[[check]]
name = "jit"
nvrtc = ["jit/*.cu"]

[kernels]
sources = ["kernels/*.cu"]
flags = ["-O3", "-lineinfo"]

[build]
run = '''
make
make check
'''
timeout = "8h"

[[package]]
name = "app"
format = "zip"
require = ["bin/app"]
[package.files]
"bin/app" = "build/app"
"share" = { from = "data/**", exclude = ["*.tmp"], optional = true }

[[smoke]]
run = ["bin/app", "--version"]
gpu = true

[target.linux-x86_64]
cpu = "x86-64-v3"
glibc = "2.30"

[target.linux-aarch64]
archs = "90a;121"
env.LEVEL = "3"
kernels.flags = ["-O1"]
smoke = []
[target.linux-aarch64.build]
timeout = "6h"
"""

INVENTORY = """\
[node.gb10]
ssh = "ci@gb10.example.com:22"
identity = "keys/farm"
known_hosts = "~/hosts"
roles = ["build"]
labels = ["CUDA"]
slots = 2

[node.cluster]
ssh = "login.example.com"
slurm = { partition = "gpu" }
"""
