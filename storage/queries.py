"""Named SQL, from the files in `sql/`. A statement begins at a line `-- name: its_name`."""

import re
from importlib.resources import files


def load(module: str) -> dict[str, str]:
    text = files("storage").joinpath("sql", f"{module}.sql").read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))
