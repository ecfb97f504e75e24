"""Runs the Python blocks of one Markdown page, in order and in one namespace."""

import ast
import asyncio
import inspect
import re
import sys
import textwrap
from pathlib import Path


def python_blocks(page):
    """Each block, padded so that a traceback gives its line in the page."""
    text = Path(page).read_text("utf-8")
    for match in re.finditer(r"^ *```python\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
        yield "\n" * text.count("\n", 0, match.start(1)) + textwrap.dedent(match[1])


if __name__ == "__main__":
    sys.path.insert(0, "")
    names = {"__name__": "__main__"}
    with asyncio.Runner() as runner:
        for block in python_blocks(sys.argv[1]):
            result = eval(compile(block, sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
            if inspect.iscoroutine(result):
                runner.run(result)
