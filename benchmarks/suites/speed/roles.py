"""`roles.py FILE ARGUMENT...` is the command `wareyard`, and writes each actor's process and role to FILE."""

import json
import os
import sys
from pathlib import Path


def main(roles: Path) -> int:
    from wareyard.cli.main import main as wareyard
    from wareyard.runtime.hosts import Hosts

    start = Hosts.start

    def start_and_name(hosts: Hosts) -> None:
        start(hosts)
        workers = [(slot.worker, hosts._guests[slot.parties[0]].home.role) for slot in hosts._slots]
        workers += [(each, "shard") for slot in hosts._slots for crew in slot.crews.values() for each in crew]
        asked = [
            (worker.__ray_call__.remote(lambda _: (os.getpid(), None)), role) for worker, role in workers
        ]
        roles.write_text("\n".join(json.dumps([hosts._backend.result(pid), role]) for pid, role in asked))

    Hosts.start = start_and_name
    return wareyard()


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv.pop(1))))
