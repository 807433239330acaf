"""The Sandbox class."""

from __future__ import annotations

import ctypes
import errno
import json
import os
import time
import warnings
from asyncio import CancelledError
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from ctypes import byref, c_char_p, c_double, c_size_t, c_void_p
from typing import Any, Literal

from . import _native as native
from ._errors import Conflict, Error, NotFound, Unsupported
from ._files import replacing
from ._native import Handle, StrPath, check, lib, string
from ._process import Process
from ._repl import Kernel, Shell
from ._results import Checkpoint, CodeResult, Commit, Entry, ExecResult, Rollback
from ._steps import Steps, blocking, call, steps_of, wait

CommandLine = str | Sequence[StrPath]
Paths = StrPath | Sequence[StrPath]
Resolution = Literal["markers", "host", "sandbox"]


def _command(
    command: CommandLine, cwd: StrPath | None, env: Mapping[str, str] | None, timeout: float | None
) -> native.Command:
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    return native.Command(
        native.strings(argv), native.settings(env), string(cwd), native.seconds(timeout)
    )


def _options(
    name: str | None,
    workspace: StrPath | None,
    store_limit: int = 0,
    config: StrPath | None = None,
    **policy: Any,
) -> native.Options:
    policy = {key: value for key, value in policy.items() if value is not None}
    if isinstance(policy.get("env"), Mapping):
        policy["env"] = [f"{key}={value}" for key, value in policy["env"].items()]
    if isinstance(policy.get("labels"), Mapping):
        policy["labels"] = dict(policy["labels"])
    text = json.dumps(policy, default=os.fsdecode).encode() if policy else None
    return native.Options(string(name), string(workspace), store_limit, text, string(config))


def _warn(text: bytes | None) -> None:
    if text:
        warnings.warn(text.decode(errors="replace"), RuntimeWarning, stacklevel=5)


def _name(checkpoint: Checkpoint | str | None) -> bytes | None:
    return string(checkpoint.id if isinstance(checkpoint, Checkpoint) else checkpoint)


def _paths(paths: Paths) -> ctypes.Array[ctypes.c_char_p]:
    return native.strings([paths] if isinstance(paths, str | bytes | os.PathLike) else paths)


def _review(paths: Paths, exclude: Paths, **fields: object) -> native.Review:
    return native.Review(_paths(paths), _paths(exclude), **fields)


def _commit(report: dict[str, Any]) -> Commit:
    lists = (report[key] for key in ("written", "merged", "withheld", "marked", "ignored", "refs"))
    written, merged, withheld, marked, ignored, refs = lists
    checkpoint = Checkpoint(report["checkpoint"]) if "checkpoint" in report else None
    return Commit(written, merged, withheld, marked, ignored, refs, checkpoint)


class Sandbox:
    """A sandbox. It runs until it is destroyed, which leaving a `with` block does.

    A block on a sandbox that this process made also owns it, so that it ends with the process.
    """

    def __init__(self, pointer: int | None) -> None:
        self._handle = Handle(pointer)
        self._maker: int | None = None  # the process whose `with` block would own it
        self.name: str = lib.deltabox_name(self._handle).decode()

    @classmethod
    def _made(cls, pointer: int | None, policy: Mapping[str, Any]) -> Sandbox:
        sandbox = cls(pointer)
        sandbox._maker = os.getpid() if policy.get("owned") is None else None
        return sandbox

    @classmethod
    @blocking
    def create(
        cls, workspace: StrPath | None = None, *, name: str | None = None, **policy: Any
    ) -> Steps[Sandbox]:
        """Makes a sandbox over a copy of `workspace`, by default the current directory, or the top
        of its git repository. With an `image`, no directory is copied unless it is named.

        The other keywords are `config`, `store_limit`, and the keys of a policy file: `image`,
        `allow`, `publish`, `proxy`, `ro`, `hide`, `env`, `user`, `memory`, `cpus`, `pids`, `disk`,
        `timeout`, `landlock`, `secret`, `ssh_agent`, `ttl`, `labels`, `owned`, `image_workspace` and
        `template`.
        """
        pointer, options = c_void_p(), _options(name, workspace, **policy)
        yield from call(lib.deltabox_create, byref(options), byref(pointer))
        return cls._made(pointer.value, policy)

    @classmethod
    @blocking
    def connect(cls, name: str) -> Steps[Sandbox]:
        pointer = c_void_p()
        yield from call(lib.deltabox_connect, string(name), byref(pointer))
        return cls(pointer.value)

    @classmethod
    @blocking
    def import_archive(
        cls, path: StrPath, *, name: str | None = None, **policy: Any
    ) -> Steps[Sandbox]:
        """Makes a running sandbox at the checkpoint that `export` wrote."""
        pointer, options = c_void_p(), _options(name, None, **policy)
        with open(path, "rb") as file:
            yield from call(lib.deltabox_import, byref(options), file.fileno(), byref(pointer))
        return cls._made(pointer.value, policy)

    @blocking
    def export(
        self,
        path: StrPath,
        checkpoint: Checkpoint | str | None = None,
        *,
        since: Checkpoint | str | None = None,
    ) -> Steps[Checkpoint]:
        """Writes a checkpoint, by default a new one, whole or as a delta on `since`."""
        into = ctypes.create_string_buffer(native.ID_SIZE)
        with replacing(path) as descriptor:
            names = _name(checkpoint), _name(since)
            yield from call(lib.deltabox_export, self._handle, *names, descriptor, into)
        return Checkpoint(into.value.decode())

    @blocking
    def destroy(self) -> Steps[None]:
        """Ends the processes, and deletes the files and checkpoints."""
        yield from call(lib.deltabox_destroy, self._handle)

    @blocking
    def renew(self, ttl: float | None = None) -> Steps[None]:
        """Sets the seconds that are left from now: by default its own `ttl`, and with 0 no end."""
        if ttl is not None and ttl < 0:
            raise Error("a ttl is a number of seconds, from 0")
        yield from call(lib.deltabox_renew, self._handle, c_double(-1 if ttl is None else ttl))

    @blocking
    def own(self) -> Steps[None]:
        """From now on it ends with this process, however that ends, and so do its later forks."""
        yield from call(lib.deltabox_own, self._handle)

    @blocking
    def info(self) -> Steps[dict[str, Any]]:
        """Its lifetime, labels, limits and consumption, as `deltabox info --json` gives them."""
        text = c_char_p()
        yield from call(lib.deltabox_info, self._handle, byref(text))
        return dict(native.take_json(text))

    @blocking
    def __enter__(self) -> Steps[Sandbox]:
        if self._maker == os.getpid():
            # One that is gone, or cannot be owned from here, is as it would be without a block.
            with suppress(NotFound, Unsupported):
                yield from call(lib.deltabox_own, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(NotFound):
            self.destroy()

    def __reduce__(self) -> tuple[Callable[[str], Sandbox], tuple[str]]:
        return type(self).connect, (self.name,)

    def __repr__(self) -> str:
        return f"Sandbox({self.name!r})"

    @blocking
    def exec(
        self,
        command: CommandLine,
        *,
        timeout: float | None = None,
        input: bytes | str = b"",
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        max_output: int = 16 << 20,
        on_output: Callable[[int, bytes], object] | None = None,
        on_start: Callable[[Process], object] | None = None,
    ) -> Steps[ExecResult]:
        """Runs a command until it exits. A str runs through the shell.

        `on_output` gets the stream, 1 or 2, and the bytes as they come, in place of the result.
        `on_start` gets a handle with which another thread can kill the command.
        """
        data = input.encode() if isinstance(input, str) else input
        io = native.Io(input=data, input_size=len(data), limit=native.output_limit(max_output))
        wanted = _command(command, cwd, env, timeout)
        wanted.user = string(user)
        run, result, cost = c_void_p(), native.Result(), native.Cost()
        failures: list[BaseException] = []
        if on_output:
            handler = native.streaming(on_output, failures)
            io.output = ctypes.cast(handler, c_void_p)
        try:
            yield from call(
                lib.deltabox_run_start, self._handle, byref(wanted), byref(io), byref(run)
            )
            if on_start:
                native.check_called(on_start(self.process(lib.deltabox_run_pid(run))))
            yield from wait(lib.deltabox_run_finish, run, byref(result))
            lib.deltabox_run_cost(run, byref(cost))
        except Error:
            if failures:
                raise failures[0] from None
            raise
        except CancelledError:
            yield lib.deltabox_run_kill, (run,)
            raise
        finally:
            lib.deltabox_run_free(run)
        return result.take(cost.duration, cost.cpu_time, cost.peak_memory)

    @blocking
    def shell(
        self,
        name: str = "default",
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        program: StrPath | None = None,
    ) -> Steps[Shell]:
        """The shell of this name, which a fork has from its parent. If there is none, one is
        started with these options: bash, or sh where that is missing."""
        shell = Shell(self._handle, name)
        yield from shell._open(cwd, env, user, program)
        return shell

    @blocking
    def kernel(
        self,
        name: str = "default",
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        program: StrPath | None = None,
        reseed: bool = True,
    ) -> Steps[Kernel]:
        """Like `shell`, for an IPython kernel. `program` is a Python that has ipykernel. Without
        `reseed`, its forks go on with its state of `random` and numpy."""
        kernel = Kernel(self._handle, name)
        yield from kernel._open(cwd, env, user, program, reseed)
        return kernel

    @blocking
    def run_code(
        self,
        code: str,
        timeout: float | None = None,
        *,
        env: Mapping[str, str] | None = None,
        reseed: bool = True,
        max_output: int = 16 << 20,
        on_event: Callable[[dict[str, Any]], object] | None = None,
    ) -> Steps[CodeResult]:
        """`Kernel.run` in the default kernel, which is started if there is none."""
        run = Kernel(self._handle, "default").run
        return steps_of(
            run, code, timeout, env=env, reseed=reseed, max_output=max_output, on_event=on_event
        )

    @blocking
    def repls(self) -> Steps[list[dict[str, Any]]]:
        """The shells and kernels: each one's `kind`, `name`, `pid`, `cwd`, and if it has `ended`."""
        return self._report(lib.deltabox_repl_list)

    @blocking
    def spawn(
        self,
        command: CommandLine,
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        terminal: tuple[int, int] | None = None,
        pin: bool = False,
    ) -> Steps[Process]:
        """Starts a command that stays running, with pipes to talk to it.

        `terminal` gives it one of so many rows and columns. A pinned command and its descendants
        are never saved or rolled back.
        """
        wanted = _command(command, cwd, env, None)
        wanted.rows, wanted.columns = terminal or (0, 0)
        wanted.pin = pin
        return self.process((yield from call(lib.deltabox_spawn, self._handle, byref(wanted))))

    def process(self, pid: int) -> Process:
        """The handle of a command that was spawned here, or in what this was forked from."""
        return Process(self._handle, pid)

    @blocking
    def write_file(self, path: StrPath, data: bytes | str) -> Steps[None]:
        content = data.encode() if isinstance(data, str) else data
        yield from call(lib.deltabox_write_file, self._handle, string(path), content, len(content))

    @blocking
    def read_file(self, path: StrPath) -> Steps[bytes]:
        content = native.Output()
        yield from call(lib.deltabox_read_file, self._handle, string(path), byref(content))
        return content.take()

    @blocking
    def stat(self, path: StrPath) -> Steps[Entry]:
        """Describes an entry, and not what a symlink leads to. A missing one raises `NotFound`."""
        text = c_char_p()
        yield from call(lib.deltabox_stat, self._handle, string(path), byref(text))
        return Entry(**native.take_json(text))

    @blocking
    def list_dir(self, path: StrPath = ".", depth: int = 1) -> Steps[list[Entry]]:
        """Describes `depth` levels below a directory, with parents first and names in order."""
        text = c_char_p()
        yield from call(lib.deltabox_list_dir, self._handle, string(path), depth, byref(text))
        return [Entry(**row) for row in native.take_json(text)]

    @blocking
    def copy_in(self, host_path: StrPath, path: StrPath) -> Steps[None]:
        yield from call(lib.deltabox_copy_in, self._handle, string(host_path), string(path))

    @blocking
    def copy_out(self, path: StrPath, host_path: StrPath) -> Steps[None]:
        yield from call(lib.deltabox_copy_out, self._handle, string(path), string(host_path))

    @blocking
    def checkpoint(
        self,
        message: str | None = None,
        *,
        tag: str | None = None,
        files_only: bool = False,
        durable: bool = False,
        partial: bool = False,
    ) -> Steps[Checkpoint]:
        """With `partial`, processes that cannot be saved are left out, and named in a warning."""
        options = native.CheckpointOptions(string(message), string(tag), files_only, durable)
        into = ctypes.create_string_buffer(native.ID_SIZE)
        start = time.perf_counter()
        if partial:
            warning = c_char_p()
            yield from call(
                lib.deltabox_checkpoint_partial, self._handle, byref(options), into, byref(warning)
            )
            text = warning.value
            native.free(warning)
            _warn(text)
        else:
            yield from call(lib.deltabox_checkpoint, self._handle, byref(options), into)
        return Checkpoint(into.value.decode(), time.perf_counter() - start)

    @blocking
    def rollback(
        self,
        checkpoint: Checkpoint | str | None = None,
        *,
        discard: bool = False,
        rebuild: bool = False,
        files_only: bool = False,
    ) -> Steps[Rollback]:
        """Goes to a checkpoint, by default the one last taken or returned to.

        Unless `discard` is set, the state that is left is kept as the result's `undo`. `rebuild`
        makes new mounts and processes even where a rewind would do.
        """
        flags = (native.DISCARD if discard else 0) | (native.REBUILD if rebuild else 0)
        flags |= native.FILES_ONLY if files_only else 0
        result, text = native.RollbackResult(), c_char_p()
        start = time.perf_counter()
        yield from call(
            lib.deltabox_rollback_with,
            self._handle,
            _name(checkpoint),
            flags,
            byref(result),
            byref(text),
        )
        ended = native.take_json(text) if text else []
        _warn(result.warning)
        undo = Checkpoint(result.undo.decode()) if result.undo else None
        return Rollback(
            Checkpoint(result.id.decode()),
            undo,
            result.rebuilt,
            result.remounted,
            ended,
            time.perf_counter() - start,
        )

    @blocking
    def fork(
        self,
        count: int = 1,
        checkpoint: Checkpoint | str | None = None,
        *,
        name: str | None = None,
        **policy: Any,
    ) -> Steps[list[Sandbox]]:
        """Makes running copies of a checkpoint, by default of a new one.

        Several with a `name` are NAME-1, NAME-2 and so on. The other keywords are those of `create`
        that can differ in a fork. Each replaces the parent's, and `[]`, 0 or False takes it away.
        """
        if not 1 <= count <= native.FORKS_MAX:
            raise Error(f"one call makes from 1 to {native.FORKS_MAX} forks")
        pointers, options = (
            (c_void_p * count)(),
            _options(name, policy.pop("workspace", None), **policy),
        )
        wanted = _name(checkpoint), c_size_t(count), byref(options)
        yield from call(lib.deltabox_fork_with, self._handle, *wanted, pointers)
        return [self._made(pointer, policy) for pointer in pointers]

    @blocking
    def save_template(self, name: str, checkpoint: Checkpoint | str | None = None) -> Steps[None]:
        """Keeps a checkpoint, by default a new one, for `Sandbox.create(template=name)`."""
        yield from call(lib.deltabox_template_save, self._handle, _name(checkpoint), string(name))

    @blocking
    def commit_image(self, name: str, checkpoint: Checkpoint | str | None = None) -> Steps[None]:
        """Makes an image of the files at a checkpoint, by default of the present."""
        yield from call(lib.deltabox_image_commit, self._handle, _name(checkpoint), string(name))

    @blocking
    def status(self, *, ignored: bool = False) -> Steps[dict[str, Any]]:
        """What a commit would do and what would stay behind, as `deltabox status --json` has it."""
        return self._review(lib.deltabox_status, native.Review(ignored=ignored))

    @blocking
    def diff(
        self,
        start: Checkpoint | str = "base",
        end: Checkpoint | str = "now",
        *,
        paths: Paths = (),
        exclude: Paths = (),
        ignored: bool = False,
    ) -> Steps[bytes]:
        """The changes to the workspace, as a patch that git applies."""
        patch = native.Output()
        options = _review(paths, exclude, ignored=ignored, start=_name(start), end=_name(end))
        yield from call(lib.deltabox_diff_with, self._handle, byref(options), byref(patch))
        return patch.take()

    @blocking
    def commit(
        self,
        *paths: StrPath,
        exclude: Paths = (),
        ignored: bool = False,
        branch: str | None = None,
        conflicts: Resolution | None = None,
        dry_run: bool = False,
        undo: bool = False,
    ) -> Steps[Commit]:
        """Merges the files and git commits, or the files at these paths, into the real directory.

        With `branch` the work goes onto that branch alone. `undo` takes back the last commit.
        """
        options = _review(paths, exclude, ignored=ignored, dry_run=dry_run, undo=undo)
        options.branch, options.conflicts = string(branch), string(conflicts)
        return _commit((yield from self._review(lib.deltabox_commit_with, options)))

    @blocking
    def sync(
        self,
        *paths: StrPath,
        exclude: Paths = (),
        ignored: bool = False,
        conflicts: Resolution | None = None,
        dry_run: bool = False,
    ) -> Steps[Commit]:
        """Merges the host's later edits and git commits in, after the result's `checkpoint`."""
        options = _review(paths, exclude, ignored=ignored, dry_run=dry_run)
        options.conflicts = string(conflicts)
        return _commit((yield from self._review(lib.deltabox_sync, options)))

    def _review(
        self, function: Callable[..., int], options: native.Review
    ) -> Steps[dict[str, Any]]:
        text = ctypes.c_char_p()
        result = yield function, (self._handle, byref(options), byref(text))
        if result == -errno.EEXIST:
            raise Conflict(native.last_error(), tuple(native.take_json(text)["conflicts"]))
        check(result)
        report: dict[str, Any] = native.take_json(text)
        return report

    @blocking
    def tag(self, tag: str, checkpoint: Checkpoint | str | None = None) -> Steps[None]:
        yield from call(lib.deltabox_tag, self._handle, string(tag), _name(checkpoint))

    @blocking
    def gc(self, keep: Iterable[Checkpoint | str] = (), *, last: int | None = None) -> Steps[int]:
        """Drops the checkpoints that lead to none in `keep`, no tag and not the current one.

        Returns how many. With nothing to keep, automatic checkpoints stay too. With `last`, ancestors
        go as well, but for the last so many up to the current one.
        """
        if last is not None and last < 1:
            raise Error("last must be at least 1")
        wanted = native.strings([_name(checkpoint) or b"" for checkpoint in keep])
        return (yield from call(lib.deltabox_gc_with, self._handle, wanted, c_size_t(last or 0)))

    @contextmanager
    def speculate(self) -> Iterator[Checkpoint]:
        """Takes a checkpoint, runs the block, and rolls back."""
        checkpoint = self.checkpoint()
        try:
            yield checkpoint
        finally:
            self.rollback(checkpoint, discard=True)

    def _report(self, function: Callable[..., int]) -> Steps[list[dict[str, Any]]]:
        text = ctypes.c_char_p()
        yield from call(function, self._handle, byref(text))
        rows: list[dict[str, Any]] = native.take_json(text)
        return rows

    @blocking
    def request(self, /, verb: str, **arguments: str | bool | None) -> Steps[Any]:
        """Any verb that takes and gives JSON alone, with its operands and options by name."""
        text, given = ctypes.c_char_p(), json.dumps(arguments).encode()
        yield from call(lib.deltabox_request, self._handle, native.string(verb), given, byref(text))
        return native.take_json(text)

    @blocking
    def log(self) -> Steps[list[dict[str, Any]]]:
        """The checkpoints, oldest first, as `deltabox log --json` gives them."""
        return self._report(lib.deltabox_log)

    @blocking
    def policy(self, /, **change: Any) -> Steps[dict[str, Any]]:
        """The policy, as `deltabox policy --json` gives it. The keywords `allow`, `deny`, `publish`,
        `timeout`, `ttl`, `labels` and `owned` first change it, for this sandbox alone and while its
        processes run. Labels are added to, and one that is None is removed."""
        text, given = c_char_p(), {key: value for key, value in change.items() if value is not None}
        yield from call(lib.deltabox_policy, self._handle, json.dumps(given).encode(), byref(text))
        policy: dict[str, Any] = native.take_json(text)
        return policy

    @blocking
    def refusals(self) -> Steps[list[dict[str, Any]]]:
        """Refused connections and limits that were hit, as `deltabox refusals --json` gives them."""
        return self._report(lib.deltabox_refusals)

    @blocking
    def hidden(self) -> Steps[list[dict[str, Any]]]:
        """The paths and variables that a command does not see, as `deltabox hidden --json`."""
        rows: list[dict[str, Any]] = yield from steps_of(self.request, "hidden")
        return rows

    @blocking
    def ps(self) -> Steps[list[dict[str, Any]]]:
        """The processes, as `deltabox ps --json` gives them."""
        return self._report(lib.deltabox_ps)

    # It comes last, since below it `list` would mean this method.
    @staticmethod
    @blocking
    def list(*, labels: Mapping[str, str | None] | None = None) -> Steps[list[Listed]]:
        """The sandboxes of the store, or those with all these labels. None matches any value."""
        text, wanted = c_char_p(), json.dumps(dict(labels or {})).encode()
        yield from call(lib.deltabox_list_with, wanted, byref(text))
        return [Listed(row) for row in native.take_json(text)]


class Listed(dict[str, Any]):
    """A row of `deltabox ls --json`."""

    @property
    def name(self) -> str:
        """What `Sandbox.connect` takes."""
        return str(self["name"])
