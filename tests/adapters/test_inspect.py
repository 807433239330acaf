"""Inspect's own checks of a sandbox."""

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from deltabox.inspect_ai import Environment
from helpers import IS_ROOT

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def sandbox_env(request):
    name = request.node.originalname
    if IS_ROOT and name.endswith(("_not_allowed", "_without_permissions")):
        request.applymarker(
            pytest.mark.xfail(reason="root may read and write anything", strict=True)
        )
    if not IS_ROOT and name.endswith("_as_user"):
        request.applymarker(pytest.mark.xfail(reason="it adds a user, as root", strict=True))
    environments = await Environment.sample_init("check", None, {})
    yield environments["default"]
    await Environment.sample_cleanup("check", None, environments, False)
