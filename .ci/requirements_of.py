"""Print the requirements in the named groups of pyproject.toml: "dependencies", or extras."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
groups = {"dependencies": project["dependencies"]} | project["optional-dependencies"]
for name in sys.argv[1:]:
    print(*groups[name], sep="\n")
