"""Named SQL, from the files in `sql/`.

A statement begins at a line `-- name: its_name`. A line `-- include: module` stands for that file.
"""

import re
from importlib.resources import files


def load(module: str) -> dict[str, str]:
    text = re.sub(r"(?m)^-- include: (\w+)\n", lambda line: _read(line[1]), _read(module))
    _, *parts = re.split(r"(?m)^-- name: (\w+)\n", text)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _read(module: str) -> str:
    return files("storage").joinpath("sql", f"{module}.sql").read_text(encoding="utf-8")
