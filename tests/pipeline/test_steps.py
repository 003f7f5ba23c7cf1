import tarfile

from tests.project import log_of

HEAD = '[project]\nname = "app"\nversion = "1.0"\n'


def test_a_failure_hidden_by_tail_names_its_line(project):
    project.write("farm.toml", HEAD + '[[check]]\nname = "c"\nrun = "true\\nfalse | tail\\ntrue"')
    ran = project.build()
    (check,) = ran.jobs("check")
    assert (ran.code, ran.json["verdict"], check["attempts"]) == (1, "failed", 1)
    assert check["reason"] == "`false | tail` failed: command 1 of the pipe exited with 1"


def test_a_failed_check_or_target_stops_nothing_else(project):
    project.write(
        "farm.toml",
        HEAD
        + """
        [build]
        run = 'test "$FARM_TARGET" != linux-x86_64-bad'
        [target.linux-x86_64-bad]
        [target.linux-x86_64-good]
        check = [{ name = "c", run = "false" }]
        """,
    )
    states = {job["target"]: job["state"] for job in project.build().jobs("build")}
    assert states == {"linux-x86_64-bad": "failed", "linux-x86_64-good": "passed"}


def test_a_step_gets_its_variables_and_values_stay_text(project, cuda):
    project.write(
        "farm.toml",
        HEAD
        + """
        [env]
        CC = "my-cc"
        TEXT = '$(touch ran) `touch ran` $UNSET "${FARM_VERSION}"'
        [cuda]
        archs = "80"
        archs_from = "TORCH_CUDA_ARCH_LIST"
        [build]
        run = 'env; test ! -e ran; test -f "$FARM_CCCL/cuda/std/tuple"; nvcc --version'
        """,
    )
    ran = project.build(env={"TORCH_CUDA_ARCH_LIST": "9.0a+PTX", "OF_THE_CONTROLLER": "1"})
    assert ran.json["verdict"] == "ready", ran.err
    lines = set(log_of(ran.jobs("build")[0]).splitlines())
    assert lines >= {
        "FARM_ARCHS=9.0a+PTX",
        "FARM_CMAKE_ARCHS=90a-real;90a-virtual",
        "TORCH_CUDA_ARCH_LIST=9.0a+PTX",
        "FARM_TARGET=linux-x86_64",
        "CC=my-cc",
        "CXX=g++",
        f"CUDA_HOME={cuda.home}",
        'TEXT=$(touch ran) `touch ran` $UNSET "1.0"',
    }
    assert "OF_THE_CONTROLLER=1" not in lines


def test_two_builds_feed_one_package_across_a_matrix(project):
    project.write(
        "farm.toml",
        HEAD
        + """
        [matrix]
        kind = ["lean", "full"]
        [[build]]
        name = "lib"
        run = 'mkdir made && echo "$FARM_MATRIX_KIND" > made/lib.txt && echo > scratch'
        outputs = ["made"]
        [[build]]
        name = "app"
        needs = ["lib"]
        run = 'test ! -e scratch; sed "s/^/app of /" made/lib.txt > app.txt'
        [[package]]
        name = "app"
        top_folder = false
        files = { "lib.txt" = { from = "made/lib.txt", build = "lib" }, "app.txt" = "app.txt" }
        """,
    )
    ran = project.build()
    assert len(ran.json["artifacts"]) == 2, ran.err
    for kind in ("lean", "full"):
        with tarfile.open(project.folder / f"dist/app-1.0-linux-x86_64-{kind}.tar.gz") as archive:
            texts = [archive.extractfile(name).read().decode() for name in ("lib.txt", "app.txt")]
        assert texts == [f"{kind}\n", f"app of {kind}\n"]


def test_a_shell_step_is_reused_only_when_the_recipe_allows(project):
    project.write("input", "1")
    project.write(
        "farm.toml",
        HEAD
        + """
        [[check]]
        name = "always"
        run = "true"
        [build]
        run = "cat input"
        cache = true
        """,
    )

    def reused(*arguments):
        return {job["stage"] for job in project.build(*arguments).jobs() if job["cached"]}

    assert reused() == set()
    assert reused() == {"build"}
    assert reused("--no-cache") == set()
    project.write("input", "2")
    assert reused() == set()


def test_a_secret_reaches_only_its_step_and_no_file(project, farm_home):
    project.write("token", "from-a-file-9876\r\n")
    project.write(
        "farm.toml",
        HEAD
        + """
        [secrets]
        KEY = { file = "token" }
        [[check]]
        name = "without"
        run = 'test -z "${TOKEN-}${KEY-}"; test ! -e token'
        [build]
        run = 'echo "$TOKEN $KEY"; test "${#KEY}" = 16'
        secrets = ["TOKEN", "KEY"]
        """,
    )
    assert "export TOKEN" in project.build().json["error"]
    ran = project.build(env={"TOKEN": "hush-hush-1234"})
    assert ran.json["verdict"] == "ready", ran.err
    written = [*farm_home.rglob("*"), *(project.folder / "dist").rglob("*")]
    everything = b"".join(file.read_bytes() for file in written if file.is_file())
    assert b"hush-hush-1234" not in everything
    assert b"from-a-file-9876" not in everything


def test_a_timeout_is_the_projects_failure(project):
    project.write("farm.toml", HEAD + '[build]\nrun = "sleep 600"\ntimeout = "1s"')
    ran = project.build()
    assert (ran.code, ran.jobs("build")[0]["reason"]) == (1, "it ran past its timeout of 1s")


def test_a_build_that_no_node_can_do_is_not_passed(project):
    project.write("farm.toml", HEAD + '[build]\nrun = "true"\n[target.macos-arm64]')
    ran = project.build("--strict")
    assert (ran.code, ran.json["verdict"]) == (1, "partial")
    assert "runs linux, not macos" in ran.jobs("build", "not-run")[0]["reason"]
