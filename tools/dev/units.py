"""Prints the translation units that compile the named files, for clang-tidy.

usage: units.py COMPILE_COMMANDS FILE...
"""

import json
import re
import sys
from pathlib import Path

database = Path(sys.argv[1])

# clang-tidy would check a file once for each target that compiles it.
entries = {entry["file"]: entry for entry in reversed(json.loads(database.read_text()))}
database.write_text(json.dumps(list(entries.values())))

# A header borrows the command of a file nearby, whose precompiled header may hold it already.
for_headers = database.parent / "headers" / database.name
for_headers.parent.mkdir(exist_ok=True)
for_headers.write_text(re.sub(r"-Xclang -include(-pch)? -Xclang \S+", "", database.read_text()))

unit_of = {
    Path(member).resolve(): unit
    for unit in entries
    if Path(unit).parent.name == "Unity"
    for member in re.findall(r'^#include "(.*)"', Path(unit).read_text(), re.MULTILINE)
}
for unit in dict.fromkeys(unit_of.get(Path(name).resolve(), name) for name in sys.argv[2:]):
    print(unit)
