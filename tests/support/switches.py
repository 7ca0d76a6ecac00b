"""Checks, without starting Ray, that the quiet start's switches still do what they are for."""

import functools
import inspect
import ipaddress
import os


@functools.cache
def check_switches():
    from wareyard.runtime.ray_backend.start import quiet_switches, ray

    private = ray._private
    assert "self.start_api_server(" in inspect.getsource(private.node.Node.start_head_processes)
    assert "ENABLE_RAY_CLUSTER" in inspect.getsource(private.services.get_node_ip_address)
    with quiet_switches():
        from ray._common.usage import usage_lib

        assert private.node.Node.start_api_server.__module__ == "wareyard.runtime.ray_backend.start"
        assert not private.ray_constants.ENABLE_RAY_CLUSTER
        assert ipaddress.ip_address(private.services.get_node_ip_address()).is_loopback
        assert not usage_lib.usage_stats_enabled()
        assert not private.auto_init_hook.enable_auto_connect
        assert not private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
