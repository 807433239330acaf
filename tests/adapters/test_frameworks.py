"""LangGraph, mini-swe-agent and Harbor, as their users call them."""

import asyncio
import json
import operator
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph

import deltabox
from deltabox.langgraph import SandboxSaver, tools
from helpers import Repl, ok, on_host


class State(TypedDict):
    seen: Annotated[list, operator.add]
    step: int


@pytest.mark.parametrize("asynchronous", [False, True])
def test_langgraph_time_travel_with_a_live_process(sb, asynchronous):
    repl = Repl(sb, "total = 0")

    def add(state):
        repl(f"total += {state['step']}")
        return {"seen": [repl("total")]}

    def invoke(given, config):
        if asynchronous:
            return asyncio.run(graph.ainvoke(given, config, durability="sync"))["seen"]
        return graph.invoke(given, config, durability="sync")["seen"]

    builder = StateGraph(State).add_sequence([(name, add) for name in "abc"]).set_entry_point("a")
    graph = builder.compile(checkpointer=SandboxSaver(InMemorySaver(), sb))
    thread = {"configurable": {"thread_id": "1"}}
    with pytest.raises(deltabox.Error, match="durability"):
        graph.invoke({"step": 1}, thread)
    assert invoke({"step": 1}, thread) == [1, 2, 3]
    after_a = next(each for each in graph.get_state_history(thread) if each.next == ("b",)).config
    assert graph.get_state(after_a).values["seen"] == [1] and repl("total") == 3
    assert invoke(None, after_a) == [1, 2, 3]
    assert invoke(None, graph.update_state(after_a, {"step": 10})) == [1, 11, 21]
    assert invoke({"step": 100}, thread)[3:] == [121, 221, 321]


def test_langgraph_tools(sb):
    checkpoint, rollback = tools(sb)
    saved = checkpoint.invoke({"message": "before"})
    sb.write_file("a", "changed")
    rollback.invoke({"checkpoint_id": saved})
    assert sb.read_file("a") == b"first\n"


def test_a_mini_swe_agent_episode(workspace):
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments import get_environment
    from minisweagent.models.test_models import DeterministicModel, make_output

    commands = ["echo fixed > a", "sleep 9", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; cat a"]
    model = DeterministicModel(
        outputs=[make_output("", [{"command": each}], 0) for each in commands]
    )
    name = "deltabox.mini_swe_agent.Environment"
    environment = get_environment(
        {"environment_class": name, "workspace": str(workspace), "timeout": 1}
    )
    agent = DefaultAgent(
        model, environment, system_template="{{system}}", instance_template="{{task}}"
    )
    assert agent.run("fix a") == {"exit_status": "Submitted", "submission": "fixed\n"}
    assert "timed out" in json.dumps(agent.messages) and (workspace / "a").read_text() == "first\n"


@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1), ("nop", 0)])
def test_a_harbor_task(tmp_path, use_store, agent, reward):
    use_store("own")
    on_host(
        tmp_path,
        """mkdir -p root/{bin,etc} task/{environment,solution,tests}; cp /bin/busybox root/bin
        for name in $(busybox --list); do [ $name = busybox ] || ln -s busybox root/bin/$name; done
        cp --parents -L $(ldd /bin/bash | grep -o '/[^ ]*') /bin/bash root
        echo root:x:0:0::/root:/bin/sh > root/etc/passwd; tar -C root -cf root.tar .; cd task
        printf '[environment]\\ndocker_image = "tiny"\\nworkdir = "/app"\\nnetwork_mode = "no-network"\\n' > task.toml
        echo Copy the greeting. > instruction.md; echo hello > environment/greeting
        printf '#!/bin/bash\\ncp greeting copy\\n' > solution/solve.sh
        printf '#!/bin/bash\\ncat /app/copy | grep -c hello > /logs/verifier/reward.txt\\n' > tests/test.sh""",
    )
    ok("image", "import", tmp_path / "root.tar", "tiny")
    command = [
        "trial",
        "start",
        "--path",
        "task",
        "--agent",
        agent,
        "--env",
        "deltabox.harbor:Environment",
    ]
    subprocess.run(
        [Path(sys.executable).with_name("harbor"), *command],
        cwd=tmp_path,
        env=os.environ | {"HARBOR_TELEMETRY": "0"},
        check=True,
    )
    result = json.loads(next(tmp_path.glob("trials/*/result.json")).read_text())
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": reward} and ok("ls", "--json") == "[]"
