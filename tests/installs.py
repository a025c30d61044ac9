"""Duly as users get it, far from the checkout: python -m tests.installs

It is installed from a wheel, from a git URL, and by the Dockerfile's own steps. Each must run the
demo, and hold every file that the packages have here.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.rig.extras import ROOT

_PACKAGES = ("actors", "daemon", "gateway", "storage", "timers")
_PINNED = ("--quiet", "--constraint", ROOT / "constraints.txt")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(home, what):
    run(sys.executable, "-m", "venv", home)
    run(home / "bin" / "pip", "install", *_PINNED, what)


def from_a_wheel(folder, home):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT)
    install(home, next(folder.glob("duly-*.whl")))


def from_a_git_url(_folder, home):
    install(home, f"git+{ROOT.as_uri()}")


def by_the_dockerfile(folder, home):
    (context := folder / "context").mkdir()
    for name in re.findall("^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, context / name)
    step = re.search(r"^RUN ((?:.*\\\n)*.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]
    step = step.replace("/opt/duly", str(home)).replace("python ", f"{sys.executable} ")
    run("sh", "-c", step, cwd=context)


def main():
    for way in (from_a_wheel, from_a_git_url, by_the_dockerfile):
        with TemporaryDirectory() as scratch:
            folder, home = Path(scratch), Path(scratch) / "home"
            way(folder, home)
            (site,) = home.glob("lib/python*/site-packages")
            wanted = run("git", "ls-files", *_PACKAGES, cwd=ROOT).split()
            assert [name for name in wanted if not (site / name).is_file()] == []
            bare = {"PATH": os.environ["PATH"], "HOME": scratch}
            said = run(home / "bin" / "duly", "demo", cwd=folder, env=bare)
            assert "Audit: clean" in said
            assert (folder / "duly-demo" / "receipt.pdf").read_bytes().startswith(b"%PDF")
        print(f"Installed {way.__name__.replace('_', ' ')}, the demo runs.", flush=True)


if __name__ == "__main__":
    main()
