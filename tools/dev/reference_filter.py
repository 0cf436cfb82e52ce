"""Prints a public header as Doxygen should see it.

A comment in a header speaks for every function down to the next blank line, so it is repeated before
each. Doxygen cannot place friends in `detail`, or what follows the namespace.
"""

import re
import sys
from pathlib import Path

header = Path(sys.argv[1]).read_text(encoding="utf-8")
header = re.sub(r"(?ms)(^}  // namespace rdmasio(::rpc)?\n).*", r"\1", header)
header = re.sub(r"(?m)^ *friend (bool )?detail::.*\n", "", header)


def share_comment(paragraph):
    comment, depth, has_ended = "", 0, False
    for line in paragraph.splitlines(keepends=True):
        code = line.partition("//")[0].strip()
        if line.lstrip().startswith("///"):
            comment = ("" if has_ended else comment) + line
            has_ended = False
        elif re.match(r"(class|struct|enum|namespace) |(public|protected|private):", code):
            comment = ""
        elif code:
            if has_ended and re.search(r"\(|^template ", code):
                yield comment
            depth += code.count("{") - code.count("}")
            has_ended = depth == 0 and code.endswith((";", "}"))
        yield line


print("\n\n".join("".join(share_comment(each)) for each in header.split("\n\n")))
