"""Turns the C++ blocks of Markdown pages into source files.

usage: extract.py FOLDER PAGE...

A block that begins with a comment such as `// copy.cpp` is a whole program, and becomes that file.
The others go into fragments.cpp, where context.hpp declares the names that they take for granted.
"""

import re
import sys
from pathlib import Path

BLOCK = re.compile(r"^```cpp\n(.*?)^```", re.MULTILINE | re.DOTALL)
PARAGRAPH = re.compile(r"\S.*?(?:\n\n(?=\S)|\Z)", re.DOTALL)
DEFINITION = ("asio::awaitable<", "template ", "struct ")


def located(page, text, start, code):
    line = text.count("\n", 0, start) + 1
    return f'#line {line} "{page}"\n{code}\n'


def fragment(page, text, block):
    """Definitions stay as they are, and statements become the body of a coroutine."""
    definitions, statements = "", ""
    for paragraph in PARAGRAPH.finditer(text, *block.span(1)):
        code = located(page, text, paragraph.start(), paragraph[0])
        if paragraph[0].startswith(DEFINITION):
            definitions += code
        else:
            statements += code
    name = re.sub(r"\W", "_", page.stem)
    return (
        f"namespace docs::{name}_page::at_{block.start()} {{\n{definitions}"
        f"asio::awaitable<void> statements() {{\n{statements}co_return;\n}}\n}}\n"
    )


def main(folder, pages):
    fragments = '#include "docs/context.hpp"\n'
    for page in pages:
        text = page.read_text()
        for block in BLOCK.finditer(text):
            if program := re.match(r"// (\w+\.cpp)\b", block[1]):
                (folder / program[1]).write_text(located(page, text, block.start(1), block[1]))
            else:
                fragments += fragment(page, text, block)
    (folder / "fragments.cpp").write_text(fragments)


main(Path(sys.argv[1]), map(Path, sys.argv[2:]))
