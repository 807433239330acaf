"""Moves a sandbox with a LangGraph thread, through time travel and branches."""

import asyncio
from operator import attrgetter
from typing import Any

from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.base import BaseCheckpointSaver

from . import Error, Sandbox

_KEY = "deltabox"  # in a graph checkpoint's metadata, and as the tag of the newest


class SandboxSaver(BaseCheckpointSaver):
    """Wraps your checkpointer. Run the graph with `durability="sync"`, one thread at a time."""

    def __init__(self, saver: BaseCheckpointSaver, sandbox: Sandbox) -> None:
        super().__init__(serde=saver.serde)
        self.saver, self.sandbox = saver, sandbox
        self._run: object = None

    @property
    def config_specs(self) -> Any:
        return self.saver.config_specs

    def with_allowlist(self, extra_allowlist: Any) -> "SandboxSaver":
        return type(self)(self.saver.with_allowlist(extra_allowlist), self.sandbox)

    def _follow(self, config: Any, saved: Any) -> Any:
        """Only a run's first read moves the sandbox; not its later ones, a node's or `get_state`."""
        settings = config["configurable"]
        run = settings.get("__pregel_runtime")
        if run is None or run is self._run or "__pregel_task_id" in settings:
            return saved
        self._run = run
        if settings.get("__pregel_durability") != "sync":
            raise Error(
                'deltabox needs durability="sync": any other saves the sandbox of a later step'
            )
        if len(settings.get("checkpoint_map") or ()) > 1:
            raise Error("deltabox cannot travel to a checkpoint within a subgraph")
        wanted = saved and saved.metadata.get(_KEY)
        if wanted and not any(
            row["id"] == wanted and _KEY in row["tags"] for row in self.sandbox.log()
        ):
            self.sandbox.rollback(wanted)
            self.sandbox.tag(_KEY)
        return saved

    def _mark(self, config: Any, metadata: Any, parent: Any) -> Any:
        if config["configurable"].get("checkpoint_ns"):
            return metadata
        if parent and _KEY in parent.metadata:
            return {**metadata, _KEY: parent.metadata[_KEY]}
        return {
            **metadata,
            _KEY: self.sandbox.checkpoint(f"step {metadata.get('step')}", tag=_KEY).id,
        }

    @staticmethod
    def _parent_if_edited(config: Any, metadata: Any) -> Any:
        """An edit of the state runs no node, so it has the sandbox of the checkpoint that it edits."""
        names = ("thread_id", "checkpoint_ns", "checkpoint_id")
        settings = {name: config["configurable"].get(name, "") for name in names}
        return metadata.get("source") in ("update", "fork") and {"configurable": settings}

    def get_tuple(self, config: Any) -> Any:
        return self._follow(config, self.saver.get_tuple(config))

    async def aget_tuple(self, config: Any) -> Any:
        return await asyncio.to_thread(self._follow, config, await self.saver.aget_tuple(config))

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        edited = self._parent_if_edited(config, metadata)
        metadata = self._mark(config, metadata, edited and self.saver.get_tuple(edited))
        return self.saver.put(config, checkpoint, metadata, new_versions)

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        edited = self._parent_if_edited(config, metadata)
        parent = edited and await self.saver.aget_tuple(edited)
        metadata = await asyncio.to_thread(self._mark, config, metadata, parent)
        return await self.saver.aput(config, checkpoint, metadata, new_versions)


# All else is the wrapped saver's.
for _name in vars(BaseCheckpointSaver).keys() - vars(SandboxSaver).keys():
    if (
        not _name.startswith("_")
        and callable(getattr(BaseCheckpointSaver, _name))
        and _name != "serde"
    ):
        setattr(SandboxSaver, _name, property(attrgetter(f"saver.{_name}")))


def tools(sandbox: Sandbox) -> list[BaseTool]:
    def checkpoint(message: str) -> str:
        """Save the sandbox's files and running processes. Returns an id to roll back to."""
        return sandbox.checkpoint(message).id

    def rollback(checkpoint_id: str) -> str:
        """Put the sandbox's files and running processes back as they were at a checkpoint."""
        return f"Back at {sandbox.rollback(checkpoint_id).checkpoint.id}."

    return [tool(checkpoint), tool(rollback)]
