"""Print pip constraints that hold every dependency at the lowest version that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

_FLOOR = re.compile(r"(?P<name>[\w.-]+)[>=]=(?P<version>[\d.]+)[^;]*(?P<marker>;.*)?")
_DEVELOPMENT_EXTRAS = ("test", "bench", "docs", "lint")


def pinned(requirement: str) -> str:
    """
    >>> pinned("numpy>=2.2,<3; python_version >= '3.12'")
    "numpy==2.2; python_version >= '3.12'"
    """
    if not (found := _FLOOR.fullmatch(requirement)):
        raise SystemExit(f"Give {requirement!r} a lowest version in pyproject.toml, as NAME>=VERSION.")
    return f"{found['name']}=={found['version']}{found['marker'] or ''}"


def main() -> None:
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
    extras = [
        requirements
        for name, requirements in project["optional-dependencies"].items()
        if name not in _DEVELOPMENT_EXTRAS
    ]
    for requirements in (project["dependencies"], *extras):
        print(*map(pinned, requirements), sep="\n")


if __name__ == "__main__":
    main()
