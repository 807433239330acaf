"""Runs each line of input as Python, and answers with one line of JSON."""

import json
import sys

scope = {}
for line in sys.stdin:
    source = json.loads(line)
    try:
        try:
            code = compile(source, "<repl>", "eval")
        except SyntaxError:
            code = compile(source, "<repl>", "exec")
        reply = {"value": eval(code, scope)}
    except Exception as error:
        reply = {"error": repr(error)}
    print(json.dumps(reply, default=repr), flush=True)
