"""No library may report to anyone, here or in a subprocess."""

import os

import pytest

os.environ.update(
    FASTMCP_CHECK_FOR_UPDATES="off",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system, this keeps Ray on loopback
    RAY_USAGE_STATS_ENABLED="0",
)


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"
