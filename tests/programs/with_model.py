"""with_model.py SCRIPT RECORD COMMAND...: runs a command beside a scripted model on loopback.

The model speaks OpenAI's Responses API and Anthropic's Messages API. It makes the script's tool calls
in turn, and then says "done". A call's "$<N>" is the id of the newest checkpoint whose message, in the
last log that it saw, holds N. A call with "wait" is held back until that file exists. One
with "upon" is made only once the user has said that word, and until then the model is "done".
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SCRIPT = []


def call_for(number, conversation):
    if number >= len(SCRIPT):
        return None
    call = dict(SCRIPT[number])
    if call.pop("upon", "") not in conversation:
        return None
    if wait := call.pop("wait", None):
        Path(wait + ".waiting").touch()
        while not os.path.exists(wait):
            time.sleep(0.01)
    log = conversation.replace("\\", "").rpartition('"checkpoints"')[2]

    def checkpoint(match):
        return re.search(r'"id": ?"(\w{12})"[^{}]*' + match[1], log)[1]

    return json.loads(re.sub(r"\$<(\w+)>", checkpoint, json.dumps(call)))


def responses(body):
    number = sum(item.get("type", "").endswith("_output") for item in body["input"])
    call = call_for(number, json.dumps(body["input"]))
    done = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": f"done after {number}."}],
    }
    return [
        {"type": "response.created", "response": {"id": f"r{number}"}},
        {
            "type": "response.output_item.done",
            "item": call | {"call_id": f"c{number}"} if call else done,
        },
        {"type": "response.completed", "response": {"id": f"r{number}"}},
    ]


def messages(body):
    conversation = json.dumps(body["messages"])
    number = conversation.count('"type": "tool_result"')
    call = call_for(number, conversation) if body.get("tools") else None
    usage = {"input_tokens": 1, "output_tokens": 1}
    block, delta = (
        {"type": "text", "text": ""},
        {"type": "text_delta", "text": f"done after {number}."},
    )
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["input"])}
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
    }
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if call else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


class Model(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with open(sys.argv[2], "a") as record:
            record.write(json.dumps(body.get("input") or body["messages"]) + "\n")
        events = responses(body) if "input" in body else messages(body)
        data = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data.encode())


if __name__ == "__main__":
    SCRIPT += json.loads(Path(sys.argv[1]).read_text())
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    if config := os.environ.get("CODEX_HOME"):
        path = Path(config, "config.toml")
        path.write_text(re.sub("base_url = .*", f'base_url = "{url}/v1"', path.read_text()))
    sys.exit(subprocess.call(sys.argv[3:], env=os.environ | {"ANTHROPIC_BASE_URL": url}))
