"""Runs one quiet Ray node until its input closes: node.py IP CPUS FOLDER [HEAD_ADDRESS]."""

import sys

from wareyard.runtime.ray_backend.start import quiet_switches, ray

if __name__ == "__main__":
    ip, cpus, folder, *head = sys.argv[1:]
    with quiet_switches():
        parameters = ray._private.parameter.RayParams(
            node_ip_address=ip,
            gcs_address=head[0] if head else None,
            num_cpus=int(cpus),
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=2**27,
            include_dashboard=False,
            include_log_monitor=False,
            temp_dir=folder,
        )
        node = ray._private.node.Node(parameters, head=not head)
        print(node.gcs_address, flush=True)
        sys.stdin.read()
