"""Rollouts from one checkpoint, over the nodes of a Ray cluster."""

from __future__ import annotations

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import Checkpoint, Error, Sandbox, export_image, images, import_image

Item = TypeVar("Item")
Result = TypeVar("Result")
_LOST = (RayActorError, ActorUnschedulableError)
_PIECE = 64 << 20


def _fingerprint(image: str) -> str | None:
    return next((row["fingerprint"] for row in images() if row["name"] == image), None)


class _Worker:
    def __init__(self, store: str | None, policy: dict[str, Any]) -> None:
        if store:
            os.environ["DELTABOX_HOME"] = store
        self.policy = policy
        self.sandboxes: dict[str, Sandbox] = {}
        self.image: IO[bytes] | None = None

    def has_image(self, name: str, fingerprint: str) -> bool:
        return _fingerprint(name) == fingerprint

    def receive_image(self, name: str, piece: bytes) -> None:
        """An empty piece is the end."""
        self.image = self.image or tempfile.TemporaryFile()  # noqa: SIM115
        self.image.write(piece)
        if not piece:
            file, self.image = self.image, None
            with file:
                file.flush()
                import_image(f"/proc/self/fd/{file.fileno()}", name)

    def load(self, checkpoint: str, archive: bytes, is_delta: bool) -> None:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(archive)
            self.sandboxes[checkpoint] = Sandbox.import_archive(
                file.name, **({} if is_delta else self.policy)
            )

    def run(
        self, checkpoint: str, rollout: Callable[[Sandbox, Item], Result], item: Item
    ) -> Result:
        with self.sandboxes[checkpoint].fork(1, checkpoint)[0] as fork:
            return rollout(fork, item)

    def close(self) -> None:
        for sandbox in self.sandboxes.values():
            sandbox.destroy()


@dataclass(eq=False)
class _Node:
    worker: Any
    slots: int
    checkpoints: set[str] = field(default_factory=set)


class Pool:
    """One worker on each node of the cluster that Ray is connected to, or else of a local one.

    `store` is the nodes' DELTABOX_HOME, in which "{node}" stands for a node's id. The other
    keywords are the policy of the sandboxes there.
    """

    def __init__(self, sandbox: Sandbox, *, store: str | None = None, **policy: Any) -> None:
        if not ray.is_initialized():
            ray.init()
        self.sandbox = sandbox
        self.bytes_sent = 0
        self._nodes: list[_Node] = []
        for node in ray.nodes():
            if node["Alive"] and (slots := int(node["Resources"].get("CPU", 0))):
                place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                kind = ray.remote(_Worker).options(
                    num_cpus=0, max_concurrency=slots, scheduling_strategy=place
                )
                worker = kind.remote(store and store.replace("{node}", node["NodeID"][:12]), policy)
                self._nodes.append(_Node(worker, slots))

    def _gather(self, calls: dict[_Node, Any]) -> dict[_Node, Any]:
        """The results, less those of the nodes that were lost."""
        results = {}
        for node, call in calls.items():
            try:
                results[node] = ray.get(call)
            except _LOST:
                self._nodes.remove(node)
        return results

    def _send_image(self, name: str) -> None:
        """In pieces, since it may be larger than Ray's object store."""
        if not (fingerprint := _fingerprint(name)):
            return  # it was removed here, and the nodes may still have it
        new = [node for node in self._nodes if not node.checkpoints]
        asked = {node: node.worker.has_image.remote(name, fingerprint) for node in new}
        if not (lacking := [node for node, has in self._gather(asked).items() if not has]):
            return
        with tempfile.TemporaryDirectory() as scratch:
            export_image(name, path := Path(scratch, "image"))
            with path.open("rb") as file:
                for piece in chain(iter(lambda: file.read(_PIECE), b""), [b""]):
                    shared = ray.put(piece)
                    sent = {
                        node: node.worker.receive_image.remote(name, shared) for node in lacking
                    }
                    self.bytes_sent += len(piece) * len(sent)
                    lacking = list(self._gather(sent))

    def _send(self, checkpoint: str) -> None:
        if image := self.sandbox.policy().get("image"):
            self._send_image(image)
        parents = {row["id"]: row["parent"] for row in self.sandbox.log()}
        archives: dict[str | None, tuple[Any, int]] = {}
        loads = {}
        for node in self._nodes:
            since: str | None = checkpoint
            while since and since not in node.checkpoints:
                since = parents[since]
            if since == checkpoint:
                continue
            if since not in archives:
                with tempfile.TemporaryDirectory() as scratch:
                    self.sandbox.export(path := Path(scratch, "archive"), checkpoint, since=since)
                    archives[since] = ray.put(path.read_bytes()), path.stat().st_size
            loads[node] = node.worker.load.remote(checkpoint, archives[since][0], bool(since))
            self.bytes_sent += archives[since][1]
        for node in self._gather(loads):
            node.checkpoints.add(checkpoint)

    def map(
        self,
        rollout: Callable[[Sandbox, Item], Result],
        items: Iterable[Item],
        checkpoint: Checkpoint | None = None,
    ) -> list[Result]:
        """Calls `rollout` with a new fork and each item. Those of a lost node run again elsewhere."""
        start = (checkpoint or self.sandbox.checkpoint()).id
        self._send(start)
        waiting = deque(enumerate(items))
        free = [node for node in self._nodes for _ in range(2 * node.slots)]
        running: dict[Any, tuple[_Node, int, Item]] = {}
        results: dict[int, Result] = {}
        while waiting or running:
            while waiting and free:
                node, (index, item) = free.pop(), waiting.popleft()
                running[node.worker.run.remote(start, rollout, item)] = node, index, item
            if not running:
                raise Error("no node is left to run the rollouts")
            (done,), _ = ray.wait(list(running))
            node, index, item = running.pop(done)
            try:
                results[index] = ray.get(done)
                free.append(node)
            except _LOST:
                waiting.append((index, item))
                self._nodes = [other for other in self._nodes if other is not node]
        return [results[index] for index in range(len(results))]

    def close(self) -> None:
        for closing in [node.worker.close.remote() for node in self._nodes]:
            with suppress(*_LOST):
                ray.get(closing)
        self._nodes.clear()

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
