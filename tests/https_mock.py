"""A server on loopback that speaks HTTP and HTTPS on one port, and wants a token.

It is a git host, a package registry, a model, its issuer of tokens, and an upstream proxy whose
tunnels all lead to itself.
"""

import base64
import gzip
import json
import os
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from helpers import on_host
from programs import with_model

NAMES = "IP:127.0.0.2,DNS:mock.test,DNS:other.test,DNS:api.anthropic.com,DNS:platform.claude.com"
PAGES = {
    "/pip/tool/": ("text/html", '<a href="tool-1.2.tar.gz">t</a>'),
    "/thing": (
        "application/json",
        '{"name": "thing", "dist-tags": {"latest": "3.0.0"}, "versions": {"3.0.0": {"version": "3.0.0"}}}',
    ),
}


def make_certificates(directory):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    on_host(
        directory,
        f"""exec 2>/dev/null; {new} -subj /CN=authority -keyout ca.key -out ca.pem
        {new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
            -addext subjectAltName={NAMES} -addext basicConstraints=CA:FALSE""",
    )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def setup(self):
        if self.request.recv(1, socket.MSG_PEEK) == b"\x16":
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.setup()
        self.close_connection = False

    def reply(self, body, status=200, **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def token(self):
        scheme, _, token = (self.headers["Authorization"] or "").partition(" ")
        if scheme == "Basic":
            return base64.b64decode(token).decode().partition(":")[2]
        return self.headers["X-Api-Key"] or token

    def do_GET(self):
        self.body = self.read_body()
        self.server.seen.append((self.path, self.headers, self.body))
        name = self.path.split("?")[0].split("/")[1]
        if self.path == "/v1/oauth/token":
            self.renew()
        elif self.token() != self.server.token:
            self.reply("denied", 401, WWW_Authenticate='Basic realm="mock"')
        elif self.path in PAGES:
            self.reply(PAGES[self.path][1], Content_Type=PAGES[self.path][0])
        else:
            getattr(self, f"serve_{name}", lambda: self.reply("served"))()

    do_POST = do_PUT = do_HEAD = do_GET

    def renew(self):
        """A refresh token works once."""
        with self.server.lock:
            if json.loads(self.body)["refresh_token"] != f"refresh-{self.server.renewals}":
                return self.reply('{"error": "invalid_grant"}', 400)
            self.server.renewals += 1
            self.server.token = f"renewed-{os.urandom(12).hex()}"
            tokens = {"access_token": self.server.token, "expires_in": 28800}
            self.reply(json.dumps(tokens | {"refresh_token": f"refresh-{self.server.renewals}"}))

    def serve_echo(self):
        text = f"{self.headers} {self.token()}".encode()
        if "gzip" in f"{self.headers['Accept-Encoding']} {self.path}":
            return self.reply(gzip.compress(text), Content_Encoding="gzip")
        self.reply(text, X_Echo=self.token())

    def serve_back(self):
        self.reply(self.body)

    def serve_away(self):
        self.reply("", 302, Location=f"https://other.test:{self.server.port}/?t={self.token()}")

    def serve_cut(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nx\n\r\n")
        self.close_connection = True

    def serve_events(self):
        """The second event waits until the client has seen the first."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        self.wfile.write(b"9\r\ndata: 1\n\n\r\n")
        self.server.gate.wait()
        for byte in self.token().encode():
            self.wfile.write(b"1\r\n%c\r\n" % byte)
        self.wfile.write(b"0\r\nX-Echo: %s\r\n\r\n" % self.token().encode())

    def serve_socket(self):
        self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        text = self.rfile.read(4) + self.token().encode() + b"end"
        self.wfile.write(bytes([0x81, len(text)]) + text)
        self.rfile.read(1)
        self.close_connection = True

    def serve_repo(self):
        path, _, query = self.path.partition("?")
        variables = {"GIT_PROJECT_ROOT": self.server.root, "GIT_HTTP_EXPORT_ALL": "1"}
        variables |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
        variables |= {"REMOTE_USER": "me", "CONTENT_TYPE": self.headers["Content-Type"] or ""}
        output = subprocess.check_output(["git", "http-backend"], input=self.body, env=variables)
        head, _, body = output.partition(b"\r\n\r\n")
        self.reply(body, **dict(line.split(": ") for line in head.decode().split("\r\n")))

    def serve_v1(self):
        events = with_model.messages(json.loads(self.body))
        text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        self.reply(text, Content_Type="text/event-stream")


class Mock(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, certificates, root):
        super().__init__(("127.0.0.2", 0), Handler)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificates / "server.pem", certificates / "server.key")
        self.root, self.port, self.token = root, self.server_port, f"real-{os.urandom(16).hex()}"
        self.seen, self.renewals = [], 0
        self.gate, self.lock = threading.Event(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up, and refuse certificates."""
