"""`deltabox serve` for a test, and a plain client of its protocols."""

import base64
import http.client
import json
import os
import struct
import subprocess
from urllib.parse import urlencode, urlsplit

from helpers import DELTABOX

KEY = "e2b_" + "7" * 40


def envelope(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def messages(response):
    while head := response.read(5):
        yield json.loads(response.read(struct.unpack(">BI", head)[1]))


class Server:
    def __init__(self, *options, key=KEY, tls=None, **variables):
        self.key, self.tls = key, tls
        self.process = subprocess.Popen(
            [DELTABOX, "serve", "--json", "--listen", "127.0.0.1:0", *options],
            env=os.environ | ({"DELTABOX_API_KEY": key} if key else {}) | variables,
            stdout=subprocess.PIPE,
        )
        with self.process.stdout as output:
            announced = json.loads(output.readline())
        self.url, self.key = announced["url"], announced.get("key", key)
        self.variables = {
            "E2B_API_URL": self.url,
            "E2B_SANDBOX_URL": self.url,
            "E2B_API_KEY": self.key,
        }

    def stop(self):
        self.process.terminate()
        assert self.process.wait() in (0, -9)

    def connection(self):
        address = urlsplit(self.url).netloc
        if self.tls:
            return http.client.HTTPSConnection(address, context=self.tls)
        return http.client.HTTPConnection(address)

    def open(self, method, path, body=None, headers=None):
        connection = self.connection()
        body = json.dumps(body) if isinstance(body, dict) else body
        headers = {"X-API-Key": self.key} if headers is None else headers
        connection.request(method, path, body, {"Connection": "close", **headers})
        return connection.getresponse()

    def ask(self, *arguments, **options):
        """Returns the status, and the content as JSON if it is that."""
        with self.open(*arguments, **options) as response:
            content = response.read()
            is_json = response.getheader("Content-Type") == "application/json"
            return response.status, json.loads(content) if is_json else content

    def create(self, template="base", **fields):
        status, made = self.ask("POST", "/v2/sandboxes", {"templateID": template, **fields})
        assert status == 201, made
        return Guest(self, made)


class Guest:
    def __init__(self, server, made):
        self.server, self.id = server, made["sandboxID"]
        self.name = self.id.rpartition("-")[0]
        self.headers = {"E2b-Sandbox-Id": self.id, "X-Access-Token": made["envdAccessToken"]}

    def control(self, action, method="POST", **fields):
        status, answer = self.server.ask(method, f"/sandboxes/{self.id}/{action}", fields)
        assert status < 300, answer
        return answer

    def fork(self, **fields):
        return Guest(self.server, self.control("fork", **fields)[0]["sandbox"])

    def health(self):
        return self.server.ask("GET", "/health", headers=self.headers)[0]

    def rpc(self, method, **fields):
        service = "filesystem.Filesystem" if "Watcher" in method or "path" in fields else "process.Process"
        headers = self.headers | {"Content-Type": "application/json"}
        return self.server.ask("POST", f"/{service}/{method}", fields, headers)[1]

    def stream(self, method, headers=None, **fields):
        headers = self.headers | {"Content-Type": "application/connect+json"} | (headers or {})
        return self.server.open("POST", f"/process.Process/{method}", envelope(fields), headers)

    def start(self, script, **options):
        return self.stream("Start", process={"cmd": "/bin/sh", "args": ["-c", script]}, **options)

    def run(self, script, **options):
        """Returns the output, or else the error."""
        with self.start(script, stdin=False, **options) as response:
            *events, last = messages(response)
        return last.get("error") or "".join(map(output_of, events)).strip()

    def leave_running(self, script):
        with self.start(script) as response:
            return next(messages(response))["event"]["start"]["pid"]

    def file(self, method, path, body=None, **headers):
        url = "/files?" + urlencode({"path": path})
        return self.server.ask(method, url, body, self.headers | headers)


def output_of(message):
    chunks = message.get("event", {}).get("data", {}).values()
    return b"".join(map(base64.b64decode, chunks)).decode()
