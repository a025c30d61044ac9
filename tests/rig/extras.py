"""What some tests need besides Python and PostgreSQL. In CI, they fail without it."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NODE_MODULES = Path(sys.prefix) / "node_modules"
CLIENT_GENERATOR = Path(sys.prefix) / "client" / "bin"


def needs(found, what):
    return pytest.mark.skipif(not (found or os.environ.get("CI")), reason=f"{what} is not here")


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")


def needs_program(name):
    return needs(program(name), name)
