"""A tiny C project in git, which builds and passes its smoke test in a moment."""

import subprocess

PROGRAM = '#include <stdio.h>\nint main(void) { puts("hello"); return 0; }\n'
SMOKE = """
[[smoke]]
run = ["bin/hello"]
expect = "hello"
"""
RECIPE = (
    SMOKE
    + """
[project]
name = "hello"
version = "1.0.0"

[build]
run = "cc hello.c -o hello"
sccache = false

[[package]]
name = "hello"
[package.files]
"bin/hello" = "hello"
"share/data" = { from = "data", optional = true }

[target.linux-x86_64]
"""
)


def commit(project, subject, **files):
    """`hello_c="..."` writes hello.c."""
    if not (project.folder / ".git").exists():
        git(project, "init", "--initial-branch=main")
        project.write(".gitignore", "dist/\n")
    for name, text in files.items():
        project.write(name.replace("_", "."), text)
    git(project, "add", "--all")
    git(project, "commit", "--allow-empty", "--message", subject)
    return git(project, "rev-parse", "HEAD").strip()


def git(project, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", "-C", project.folder, *identity, *arguments], text=True)
