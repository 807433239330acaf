"""Starts `deltabox serve`, and speaks its protocols with nothing but http.client."""

import base64
import json
import os
import ssl
import struct
import subprocess
import threading
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

KEY = "e2b_" + "7" * 40
Headers = dict[str, str]
Body = dict[str, Any] | bytes | None


def envelope(message: dict[str, Any]) -> bytes:
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def messages(response: HTTPResponse) -> Iterator[Any]:
    while head := response.read(5):
        yield json.loads(response.read(struct.unpack(">BI", head)[1]))


def output_of(message: Any) -> str:
    chunks = message.get("event", {}).get("data", {}).values()
    return b"".join(map(base64.b64decode, chunks)).decode()


class Server:
    def __init__(
        self,
        program: Path | str,
        *options: Path | str,
        key: str | None = KEY,
        tls: ssl.SSLContext | None = None,
        **variables: str,
    ) -> None:
        self.process = subprocess.Popen(
            [program, "serve", "--json", "--listen", "127.0.0.1:0", *options],
            env=os.environ | ({"DELTABOX_API_KEY": key} if key else {}) | variables,
            stdout=subprocess.PIPE,
        )
        assert self.process.stdout
        with self.process.stdout as output:
            announced = json.loads(output.readline())
        self.url: str = announced["url"]
        self.key: str = announced.get("key", key)
        self.tls = tls
        self.kept: dict[int, HTTPConnection] = {}

    def hang_up(self) -> None:
        while self.kept:
            self.kept.popitem()[1].close()

    def stop(self) -> int:
        self.hang_up()
        self.process.terminate()
        return self.process.wait()

    def connection(self) -> HTTPConnection:
        address = urlsplit(self.url).netloc
        return HTTPSConnection(address, context=self.tls) if self.tls else HTTPConnection(address)

    def open(
        self, method: str, path: str, body: Body, headers: Headers | None, *, apart: bool = False
    ) -> HTTPResponse:
        """Each thread keeps a connection. One that is `apart` ends with its response."""
        connection = self.connection()
        if not apart:
            connection = self.kept.setdefault(threading.get_ident(), connection)
        headers = {"X-API-Key": self.key} if headers is None else headers
        connection.request(
            method,
            path,
            json.dumps(body).encode() if isinstance(body, dict) else body,
            headers | ({"Connection": "close"} if apart else {}),
        )
        return connection.getresponse()

    def ask(
        self, method: str, path: str, body: Body = None, headers: Headers | None = None
    ) -> tuple[int, Any]:
        """Returns the status, and the content as JSON if it is that."""
        with self.open(method, path, body, headers) as response:
            content = response.read()
            is_json = response.getheader("Content-Type") == "application/json"
            return response.status, json.loads(content) if is_json else content

    def succeed(self, method: str, path: str, body: Body = None) -> Any:
        status, answer = self.ask(method, path, body)
        if status >= 300:
            raise RuntimeError(f"{method} {path}: {answer}")
        return answer

    def create(self, template: str = "base", **fields: Any) -> "Guest":
        return Guest(
            self, self.succeed("POST", "/v2/sandboxes", {"templateID": template, **fields})
        )


class Guest:
    def __init__(self, server: Server, made: dict[str, str]) -> None:
        self.server, self.id = server, made["sandboxID"]
        self.name = self.id.rpartition("-")[0]
        self.headers = {"E2b-Sandbox-Id": self.id, "X-Access-Token": made["envdAccessToken"]}

    def control(self, action: str, method: str = "POST", **fields: Any) -> Any:
        return self.server.succeed(method, f"/sandboxes/{self.id}/{action}", fields)

    def fork(self, **fields: Any) -> "Guest":
        return Guest(self.server, self.control("fork", **fields)[0]["sandbox"])

    def kill(self) -> None:
        self.server.succeed("DELETE", f"/sandboxes/{self.id}")

    def health(self) -> int:
        return self.server.ask("GET", "/health", headers=self.headers)[0]

    def rpc(self, method: str, **fields: Any) -> Any:
        about_files = "Watcher" in method or "path" in fields
        service = "filesystem.Filesystem" if about_files else "process.Process"
        headers = self.headers | {"Content-Type": "application/json"}
        return self.server.ask("POST", f"/{service}/{method}", fields, headers)[1]

    def stream(
        self, method: str, headers: Headers | None = None, apart: bool = True, **fields: Any
    ) -> HTTPResponse:
        headers = self.headers | {"Content-Type": "application/connect+json"} | (headers or {})
        path = f"/process.Process/{method}"
        return self.server.open("POST", path, envelope(fields), headers, apart=apart)

    def start(self, command: str | list[str], **options: Any) -> HTTPResponse:
        words = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        return self.stream("Start", process={"cmd": words[0], "args": words[1:]}, **options)

    def run(self, command: str | list[str], **options: Any) -> Any:
        """Returns the output, or else the error."""
        with self.start(command, apart=False, stdin=False, **options) as response:
            *events, last = messages(response)
        return last.get("error") or "".join(map(output_of, events)).strip()

    def leave_running(self, command: str | list[str]) -> int:
        with self.start(command) as response:
            return int(next(messages(response))["event"]["start"]["pid"])

    def converse(self, pid: int, line: str = "") -> str:
        """Sends a line to a command that runs, and returns the first that it then prints."""
        with self.stream("Connect", process={"pid": pid}) as response:
            events = messages(response)
            next(events)
            text = base64.b64encode(f"{line}\n".encode()).decode()
            self.rpc("SendInput", process={"pid": pid}, input={"stdin": text})
            event = next(events)
            return output_of(event).strip() or str(event)

    def file(self, method: str, path: str, body: Body = None, **headers: str) -> tuple[int, Any]:
        url = "/files?" + urlencode({"path": path})
        return self.server.ask(method, url, body, self.headers | headers)
