"""LangGraph and mini-swe-agent, as their users call them."""

import asyncio
import json
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph

import deltabox
from deltabox.langgraph import SandboxSaver, tools
from helpers import Repl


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


@pytest.mark.parametrize("cleanup", [True, False])
def test_an_inspect_run(tmp_path, cleanup):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.log import read_eval_log
    from inspect_ai.solver import solver
    from inspect_ai.util import sandbox

    from deltabox.inspect_ai import Config

    @solver
    def read():
        async def solve(state, generate):
            state.output.completion = (await sandbox().exec(["sh", "-c", "cat f; echo $X"])).stdout
            return state

        return solve

    (policy := tmp_path / "policy.json").write_text('{"env": ["X=x"]}')
    chosen = ("deltabox", Config(policy_file=str(policy)))
    samples = [Sample(input="", files={"f": f"{n} "}, sandbox=chosen) for n in (1, 2)]
    task = inspect_ai.Task(dataset=samples, solver=read())
    options = {"log_dir": str(tmp_path), "display": "none", "sandbox_cleanup": cleanup}
    (log,) = inspect_ai.eval(task, model="mockllm/model", **options)
    outputs = [each.output.completion for each in read_eval_log(log.location).samples]
    assert outputs == ["1 x\n", "2 x\n"]
    left = [deltabox.Sandbox.connect(row.name).policy() for row in deltabox.Sandbox.list()]
    assert len(left) == (0 if cleanup else 2) and not any(each.get("owned") for each in left)
