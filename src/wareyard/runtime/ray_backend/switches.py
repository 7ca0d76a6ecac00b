"""The environment in which Ray contacts nothing beyond loopback. Ray reads it when it is imported."""

import secrets

from wareyard.runtime.threads import ONE_THREAD

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is what keeps Ray on loopback, and from routing toward a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # A stray call must fail rather than start a Ray with the defaults.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    # Under `uv run`, Ray would copy the working folder, data included.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "ORT_DISABLE_TELEMETRY": "1",
}

OWN_RAY = {
    # Given no token, Ray writes one under HOME.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    # Ray would give its workers the lowest priority, and any other busy program would starve them.
    "RAY_worker_niceness": "0",
    # Beyond 100 KB a call would go through the object store, which costs three times as much at this size.
    "RAY_max_direct_call_object_size": str(2**20),
}

WORKER = {**ONE_THREAD, "ORT_DISABLE_TELEMETRY": "1"}
