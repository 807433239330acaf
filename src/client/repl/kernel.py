"""What runs in a kernel that keeps its state, under the sandbox's Python; see protocol.h.

It is ipykernel's kernel and shell, with a session that writes to a pipe in place of ZeroMQ. So it
is one process with one thread, and a checkpoint has little to do. Output needs no capture, since
descriptors 1 and 2 already lead to the client.
"""

import asyncio
import hashlib
import json
import logging
import os
import random
import re
import signal
import sys
import threading
from contextlib import suppress

INTERRUPT = 63
PIECE = 4000  # with its frame, a write that no other process can come between
MISSING = 127
TEXT_MAX = 1 << 20
TEXT = {"encoding": "utf-8", "errors": "backslashreplace"}

try:
    from ipykernel.ipkernel import IPythonKernel
    from ipykernel.jsonutil import encode_images, json_clean
    from jupyter_client.session import Session
    from traitlets.config import Config

    try:
        from jupyter_client.jsonutil import json_default
    except ImportError:
        json_default = str
except ImportError as missing:
    print(
        f"{sys.executable} lacks ipykernel ({missing}); "
        f"install it with `{sys.executable} -m pip install ipykernel`",
        file=sys.stderr,
    )
    sys.exit(MISSING)


def plain(text):
    """Without colours, and without the surrogates that JSON's readers refuse."""
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text[:TEXT_MAX])
    return text.encode(errors="backslashreplace").decode()


def to_json(value):
    text = json.dumps(value, default=json_default, ensure_ascii=False)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
    return text.encode(errors="replace")


def encode_bundle(bundle):
    """Some versions end base64 with a newline."""
    binary = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
    return {
        kind: value.strip() if kind in binary and isinstance(value, str) else value
        for kind, value in json_clean(encode_images(bundle)).items()
    }


class Wire:
    """Our own copies of the three streams, which a cell may close or redirect."""

    def __init__(self):
        self.requests, self.out, self.err = os.dup(0), os.dup(1), os.dup(2)
        self.nonce = b""
        self.lock = threading.RLock()
        null = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null, 0)
        os.close(null)

    def renew_streams(self):
        """Each cell has them, whatever the last one has closed."""
        for fd, own, name in ((1, self.out, "stdout"), (2, self.err, "stderr")):
            os.dup2(own, fd)
            stream = getattr(sys, name, None)
            if stream is None or getattr(stream, "closed", False):
                setattr(sys, name, open(fd, "w", 1, closefd=False, **TEXT))  # noqa: SIM115

    def flush(self):
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()

    def mark(self, text):
        self.flush()
        for fd in (self.out, self.err):
            os.write(fd, b"\x1e" + text + b"\x1f")

    def event(self, **fields):
        text = to_json(fields)
        self.flush()
        # An event that an interrupt cuts short is dropped at the next one's first piece.
        with self.lock:
            for start in range(0, len(text), PIECE):
                self.frame((b"+" if start else b"=") + text[start : start + PIECE])
            self.frame(b".")

    def frame(self, text):
        os.write(self.out, b"\x1e" + self.nonce + text + b"\x1f")


class PipeSession(Session):
    def send(self, stream, msg_or_type, content=None, *_, **__):
        message = self.msg(msg_or_type, content) if isinstance(msg_or_type, str) else msg_or_type
        kind, content = message["header"]["msg_type"], message["content"]
        if kind in ("execute_result", "display_data", "update_display_data"):
            wire.event(
                type="result",
                data=encode_bundle(content["data"]),
                metadata=content.get("metadata") or {},
                main=kind == "execute_result",
            )
        elif kind == "error":
            driver.shown = content
        return message


def reseed(sandbox, variables):
    """The new seeds follow from the old state, so a rollback within the fork repeats them."""

    def mix(old):
        return hashlib.sha256(sandbox.encode() + old).digest()

    def of_type(kind):  # isinstance would wake a lazy proxy
        return [each for each in variables if type(each) is kind]

    for each in (random, *of_type(random.Random)):
        each.seed(mix(b"%d" % each.getrandbits(256)))
    numpy = sys.modules.get("numpy.random")
    if not numpy:
        return
    for each in (numpy, *of_type(numpy.RandomState)):
        # Only a RandomState on the Mersenne Twister can be seeded.
        with suppress(TypeError):
            each.seed(list(mix(each.bytes(32))))
    for each in of_type(getattr(numpy, "Generator", None)):
        with suppress(TypeError):
            bits = each.bit_generator
            bits.state = type(bits)(list(mix(each.bytes(32)))).state


def set_variables(values):
    """Returns what they were. None stands for one that is not set."""
    before = {name: os.environ.get(name) for name in values}
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return before


def raise_at_next_line(frame, event, _):
    if event == "line":
        raise KeyboardInterrupt
    return raise_at_next_line


class Driver:
    def __init__(self):
        self.pid = os.getpid()
        self.sandbox = None
        self.pieces = []
        self.status = 0
        self.shown = None  # the last error
        self.task = None  # of a cell that awaits
        self.is_running = False
        self.interrupts = 0

    def on_sigint(self, *_):
        if not self.is_running:
            return
        if self.task:
            loop.call_soon_threadsafe(self.task.cancel)
        # A cell that waits in the event loop can only be cancelled.
        if not self.task or asyncio.current_task(loop):
            raise KeyboardInterrupt

    def on_interrupt(self, _, frame):
        """The first is a SIGINT. Later ones also get past a cell's handler, or `except: pass`."""
        if not self.is_running:
            return
        self.interrupts += 1
        handler = signal.getsignal(signal.SIGINT)
        if self.interrupts == 1 and callable(handler):
            handler(signal.SIGINT, frame)
            return
        while frame:
            if frame.f_globals is self.shell.user_global_ns:
                frame.f_trace = raise_at_next_line
                sys.settrace(lambda *_: None)
            frame = frame.f_back
        self.on_sigint()

    def start_kernel(self):
        config = Config(
            {"HistoryManager": {"enabled": False}, "InteractiveShell": {"display_page": True}}
        )
        log = logging.Logger("kernel")
        log.addHandler(logging.NullHandler())
        self.shell = IPythonKernel(session=PipeSession(), config=config, log=log).shell
        self.shell.ask_exit = lambda: setattr(self, "pid", None)
        self.shell.enable_gui = lambda gui=None: None  # %matplotlib needs no loop of a toolkit
        # It was left out until now, so that a file such as random.py hides no module of ours.
        sys.path.insert(0, "")

    async def evaluate(self, code):
        """As the kernel does for a request to execute, which it can take only from its sockets."""
        shell, cell = self.shell, None
        with suppress(Exception):
            cell = shell.transform_cell(code) if "await" in code or "async" in code else None
        if not cell or not shell.should_run_async(code, transformed_cell=cell):
            return shell.run_cell(code, store_history=True)
        result = None
        self.task = loop.create_task(shell.run_cell_async(code, True, transformed_cell=cell))
        try:
            result = await self.task
            return result
        finally:
            self.task = None
            shell.events.trigger("post_execute")
            shell.events.trigger("post_run_cell", result)

    async def execute(self, code):
        """Returns the exception that ended the cell, if any."""
        self.shown, self.interrupts = None, 0
        signal.signal(signal.SIGINT, self.on_sigint)
        try:
            try:
                self.is_running = True
                wire.mark(wire.nonce + b"s")
                wire.event(type="count", execution_count=self.shell.execution_count)
                result = await self.evaluate(code)
            finally:
                self.is_running = False
        except BaseException as failure:
            return failure
        finally:
            if self.interrupts:
                sys.settrace(None)
            self.shell.payload_manager.clear_payload()
        return (
            result.error_in_exec if result.error_before_exec is None else result.error_before_exec
        )

    def report(self, failure):
        """An error can be shown without a failure, for a value that could not be displayed."""
        shown = self.shown or {"ename": type(failure).__name__, "evalue": "", "traceback": []}
        name = shown["ename"] if failure is None else type(failure).__name__
        frames = [each for each in shown["traceback"] if "<deltabox>" not in each]
        wire.event(
            type="error",
            name="KeyboardInterrupt" if self.interrupts and name == "CancelledError" else name,
            value=plain(shown["evalue"]),
            traceback=plain("\n".join(frames)),
        )

    async def run_cell(self):
        cell = json.loads(b"".join(self.pieces))
        self.pieces = []
        if self.sandbox != cell["sandbox"] and not cell["keep_seeds"]:
            reseed(cell["sandbox"], list(self.shell.user_ns.values()))
        self.sandbox = cell["sandbox"]
        wire.renew_streams()
        before = set_variables(dict(each.split("=", 1) for each in cell["env"]))
        failure = await self.execute(cell["code"])
        set_variables(before)
        if os.getpid() != self.pid:  # the cell has called exit, or this is a child that it forked
            wire.flush()
            os._exit(0)
        self.status = int(failure is not None or self.shown is not None)
        if self.status:
            self.report(failure)

    async def obey(self, line):
        verb, rest = line[:1], line[1:]
        if verb == b"+":
            self.pieces.append(rest)
        elif verb == b"!":
            wire.nonce = rest
            await self.run_cell()
        elif verb == b"?":
            if rest.endswith(b"r"):
                self.pieces = []
            wire.mark(rest + b"%d" % self.status)

    async def serve(self):
        """The loop runs between cells too, for the tasks that they have started."""
        self.start_kernel()
        readable, rest = asyncio.Event(), b""
        while True:
            loop.add_reader(wire.requests, readable.set)
            await readable.wait()
            loop.remove_reader(wire.requests)
            readable.clear()
            data = os.read(wire.requests, 65536)
            if not data:
                return
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                await self.obey(line)


wire, driver = Wire(), Driver()
signal.signal(signal.SIGINT, driver.on_sigint)
signal.signal(INTERRUPT, driver.on_interrupt)
sys.stdout.reconfigure(line_buffering=True, write_through=False, **TEXT)
sys.stderr.reconfigure(line_buffering=True, write_through=False, **TEXT)
os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
serving = loop.create_task(driver.serve())
while not serving.done():
    # These two leave the loop when any task raises them.
    with suppress(KeyboardInterrupt, SystemExit):
        loop.run_until_complete(serving)
