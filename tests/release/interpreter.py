"""The child of a `Program`: runs each step that comes on stdin, and answers on stdout."""

import ast
import json
import sys
import traceback
from textwrap import dedent


def run(source, scope):
    tree = ast.parse(dedent(source))
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, "<step>", "exec"), scope)
    return last and eval(compile(ast.Expression(last), "<step>", "eval"), scope)


if __name__ == "__main__":
    scope = {}
    run("import asyncio, dataclasses, ringid", scope)
    for line in sys.stdin:
        source, variables = json.loads(line)
        scope.update(variables)
        try:
            answer = json.dumps([run(source, scope), None])
        except Exception:
            answer = json.dumps([None, traceback.format_exc()])
        print(answer, flush=True)
