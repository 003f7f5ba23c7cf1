"""Each way in which a release breaks at launch, beside a release that does not."""

import hashlib
import platform

import pytest

from tests.pipeline.smoke.release import (
    ALL_PASS,
    FOREIGN,
    NATIVE,
    launches,
    script,
    smoke_jobs,
    states,
    write_release,
)
from tests.rigs.fixtures import require

ONLY_ABSOLUTE = dict.fromkeys(ALL_PASS, "failed") | {"absolute": "passed"}


def test_a_good_release_is_ready_and_is_launched_anew_on_every_run(project):
    model = project.write("model.txt", "ten tokens\n")
    odd = "a b; $(false) `false` 'x' \"y\" $HOME"
    write_release(
        project,
        script("bin/app", 'echo "app 1.0 [$1] $MODE"; cat "$2" "$3"') + "echo 42 >release/share/n",
        {
            "good": {
                "run": ["bin/app", odd, "$FARM_DATA/m/model.txt", "${FARM_INSTALL}/share/n"],
                "env": {"MODE": "fast"},
                "expect": f"app $FARM_VERSION [{odd}] fast\nten tokens",
                "pattern": r"^\d+$",
                "fetch": [],
            }
        },
    )
    recipe = project.folder / "farm.toml"
    sha256 = hashlib.sha256(model.read_bytes()).hexdigest()
    fetch = f'fetch = [{{ url = "model.txt", sha256 = "{sha256}", path = "m/model.txt" }}]'
    recipe.write_text(recipe.read_text().replace("fetch = []", fetch))

    for _ in range(2):
        ran = project.build()
        job = smoke_jobs(ran)["good"]
        assert (ran.code, ran.json["verdict"]) == (0, "ready"), ran.err
        assert launches(job) == ALL_PASS
        assert not job["cached"]
    assert job["smoke"]["glibc"] == platform.libc_ver()[1]
    assert job["smoke"]["cold_seconds"] > 0
    assert job["smoke"]["warm_seconds"] > 0


def test_libraries_that_only_the_builder_has(project):
    require("gcc")
    opens = "#include <dlfcn.h>\n#include <stdio.h>\nint main(int c, char **v) { return dlopen(v[1], RTLD_NOW) ? 0 : (puts(dlerror()), 1); }"  # noqa: E501
    project.write("opens.c", opens)
    project.write("driver.c", "int cuInit(int flags) { return flags; }")
    project.write("eager.c", "int cuInit(int); int main() { return cuInit(0); }")
    write_release(
        project,
        """
        $CC opens.c -o release/bin/opens
        $CC -shared -fPIC driver.c -Wl,-soname,libcuda.so.1 -o libcuda.so
        $CC eager.c -L. -lcuda -o release/bin/eager
        """,
        {
            "builder": {"run": ["bin/opens", "libgomp.so.1"]},
            "declared": {"run": ["bin/opens", "libgomp.so.1"], "libraries": ["libgomp.so.1"]},
            "absent": {"run": ["bin/opens", "libm.so.6"], "libraries": ["libnowhere.so.1"]},
            "of-the-tools": {"run": ["bin/opens", "libtinfo.so.6"]},
            "driver": {"run": ["bin/eager", "--help"]},
        },
    )
    ran = project.build()
    jobs = smoke_jobs(ran)

    assert ran.code == 1
    assert states(jobs) == {
        "builder": "failed",
        "declared": "passed",
        "absent": "not-run",
        "of-the-tools": "failed",
        "driver": "failed",
    }
    assert "libgomp.so.1 is on the builder, but not on a clean host" in jobs["builder"]["cause"]
    assert "no libnowhere.so.1" in jobs["absent"]["reason"]
    assert "needs the driver's libcuda.so.1 just to start" in jobs["driver"]["cause"]


def test_nvrtc_headers_must_be_found_however_it_is_launched(project, cuda):
    nvrtc = ["libnvrtc.so.13", "libnvrtc-builtins.so.13.0"]
    write_release(
        project,
        f"""
        mkdir release/include && touch release/include/answer.h
        $CC jit.c -DBUILT_IN="\\"$PWD/release\\"" -I{cuda.home}/include -L{cuda.home}/lib \\
          -l:libnvrtc.so.13 -o release/bin/jit
        """,
        {
            way: {"run": ["bin/jit", way], "expect": "compiled", "libraries": nvrtc}
            for way in ("exe", "dladdr", "built-in")
        },
    )
    jobs = smoke_jobs(project.build())

    assert launches(jobs["exe"]) == ALL_PASS
    assert launches(jobs["dladdr"]) == ONLY_ABSOLUTE
    headline, detail = jobs["dladdr"]["reason"].splitlines()
    assert headline == (
        f"app-1.0-{NATIVE}.tar.gz starts by absolute path, "
        "but not as ./jit from bin/, through PATH or through a symlink"
    )
    assert detail.startswith("on local: ")
    assert 'open source file "answer.h"' in detail
    assert "/proc/self/exe" in jobs["dladdr"]["cause"]
    assert set(launches(jobs["built-in"]).values()) == {"failed"}
    assert "compiled-in path" in jobs["built-in"]["cause"]


def test_programs_that_start_and_then_misbehave(project):
    own = '"$(dirname "$(readlink -f "$0")")"'
    programs = {
        "falls-back": 'echo "no GPU, using the CPU"',
        "writes-home": 'echo x >"$HOME/cache" && echo on the GPU',
        "writes-install": f"echo x >{own}/cache && echo on the GPU",
        "unquoted": f"folder={own}; ls $folder >/dev/null && echo on the GPU",
        "spoils-cache": '[ ! -e "$HOME/cache" ] && touch "$HOME/cache" && echo on the GPU',
        "usage": "echo usage: runs on the GPU; exit 4",
        "hangs": "sleep 600",
    }
    tests = {name: {"run": [f"bin/{name}"], "expect": "on the GPU"} for name in programs}
    tests["hangs"]["timeout"] = 1
    tests["usage-meant"] = tests["usage"] | {"exit_code": 4}
    tests["missing"] = {"run": ["bin/missing"]}
    write_release(project, "".join(script(f"bin/{n}", text) for n, text in programs.items()), tests)
    jobs = smoke_jobs(project.build())

    good = {"writes-home": "passed", "usage-meant": "passed"}
    assert states(jobs) == dict.fromkeys(tests, "failed") | good
    assert "`exit_code = 4`" in jobs["usage"]["fix"]
    assert 'using the CPU (its output lacks "on the GPU")' in jobs["falls-back"]["reason"]
    assert "writes into its own folder" in jobs["writes-install"]["cause"]
    assert "starts from a plain folder, but not" in jobs["unquoted"]["reason"]
    assert launches(jobs["spoils-cache"]) == ALL_PASS | {"warm": "failed"}
    assert "did not finish within 1 s" in jobs["hangs"]["reason"]
    assert launches(jobs["hangs"]) == dict.fromkeys(ALL_PASS, "not-run") | {"absolute": "failed"}
    assert "has no bin/missing" in jobs["missing"]["reason"]


@pytest.mark.skipif(NATIVE != "linux-x86_64", reason="the program is written for x86")
def test_instructions_past_the_promised_cpu(project):
    require("gcc", "qemu-x86_64-static")
    write_release(
        project,
        "$CC -O1 wide.c -o release/bin/always\n"
        "$CC -O1 -march=x86-64-v2 -DDISPATCH wide.c -o release/bin/dispatches\n"
        + script("bin/wrapper", 'exec "$(dirname "$(readlink -f "$0")")/always"'),
        {n: {"run": [f"bin/{n}"], "expect": "sum 16"} for n in ("always", "dispatches", "wrapper")},
        more='cpu = "x86-64-v3"',
    )
    jobs = smoke_jobs(project.build())

    emulated = " on an emulated x86-64-v3"
    assert jobs["dispatches"]["state"] == jobs[f"dispatches{emulated}"]["state"] == "passed"
    for name in ("always", "wrapper"):
        assert jobs[name + emulated]["state"] == "failed"
        assert "-march=native" in jobs[name + emulated]["cause"]


def test_a_foreign_cpu_is_emulated_and_hides_nothing(project):
    cpu = FOREIGN.removeprefix("linux-")
    require(f"{cpu}-linux-gnu-gcc", f"qemu-{cpu}-static")
    write_release(
        project,
        "$CC where.c -o release/bin/app; echo found >release/share/data\n"
        + script("bin/wrapper", 'exec "$(dirname "$(readlink -f "$0")")/app"'),
        {
            "exe": {"run": ["bin/app"], "expect": "app, as found"},
            "dladdr": {"run": ["bin/app", "dladdr"]},
            "wrapper": {"run": ["bin/wrapper"], "expect": "bin/app, as found"},
        },
        target=FOREIGN,
    )
    jobs = smoke_jobs(project.build())

    assert launches(jobs["exe"]) == launches(jobs["wrapper"]) == ALL_PASS
    assert launches(jobs["dladdr"]) == ONLY_ABSOLUTE
    assert jobs["exe"]["smoke"]["emulator"].startswith(f"qemu-{cpu} ")


def test_archives_that_are_tested_together(project):
    require("gcc", "unzip", "zstd", "nm")
    both = {"run": ["bin/app"], "package": "app", "together": ["data"]}
    write_release(
        project,
        "$CC where.c -o release/bin/app; echo found >release/share/data",
        {
            "together": both | {"expect": "found", "symbols": ["main"]},
            "alone": {"run": ["bin/app"], "package": "app"},
            "symbol": both | {"symbols": ["main", "launch_kernel"]},
        },
        package="""
            [[package]]
            name = "app"
            format = "zip"
            top_folder = false
            files = { "bin" = "release/bin" }
            [[package]]
            name = "data"
            format = "tar.zst"
            files = { "share" = "release/share" }
        """,
    )
    jobs = smoke_jobs(project.build())

    assert states(jobs) == {"together": "passed", "alone": "failed", "symbol": "failed"}
    assert jobs["together"]["smoke"]["packages"] == ["app", "data"]
    assert "lacks the symbol launch_kernel" in jobs["symbol"]["reason"]


def test_servers_are_started_asked_and_stopped(project):
    require("gcc")
    post = {"port": 8080, "http": "/v1", "body": '{"say": "é"}'}
    client = {"ready": "listening", "ask": ["bin/server", "8080", "ask"]}
    tests = {
        "loading": {"server": post, "expect": 'heard {"say": "é"}'},
        "client": {"server": client, "expect": "heard from the client"},
        "dies": {"server": post},
        "broken": {"server": post},
        "stubborn": {"server": client, "timeout": 5},
    }
    for mood, keys in tests.items():
        keys["run"] = ["bin/server", "8080", mood]
    write_release(project, "$CC server.c -o release/bin/server", tests)
    jobs = smoke_jobs(project.build())

    assert launches(jobs["loading"]) == launches(jobs["client"]) == ALL_PASS
    assert "no model (the server ended before it was ready: exit code 7)" in jobs["dies"]["reason"]
    assert "answered with status 500" in jobs["broken"]["reason"]
    assert "within 5 s" in jobs["stubborn"]["reason"]
