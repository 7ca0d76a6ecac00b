"""Ray nodes with a token and mutual TLS, each in namespaces of its own, on a closed network."""

import contextlib
import ctypes
import datetime
import ipaddress
import os
import platform
import secrets
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

IPS = tuple(f"10.77.0.{number}" for number in range(1, 17))
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}


def certificates(folder):
    """One self-signed certificate, which is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test cluster")])
    hosts = [
        x509.DNSName("localhost"),
        *(x509.IPAddress(ipaddress.ip_address(ip)) for ip in (*IPS, "127.0.0.1")),
    ]
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "cert").write_bytes(certificate.public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    files = {"SERVER_CERT": "cert", "CA_CERT": "cert", "SERVER_KEY": "key"}
    return {"RAY_USE_TLS": "1"} | {f"RAY_TLS_{what}": str(folder / file) for what, file in files.items()}


def _task_clock(pid):
    """A counter of the processor time of a process and all its later descendants. None if Linux refuses.

    Times in /proc would miss the workers that have ended, since Ray does not wait for them.
    """
    software, size, task_clock, inherit = 1, 64, 1, 2
    event = struct.pack("IIQQQQQ", software, size, task_clock, 0, 0, 0, inherit).ljust(size, b"\0")
    number = _PERF_EVENT_OPEN.get(platform.machine())
    descriptor = ctypes.CDLL(None).syscall(number, event, pid, -1, -1, ctypes.c_ulong(0)) if number else -1
    return os.fdopen(descriptor, "rb", buffering=0) if descriptor >= 0 else None


class Cluster:
    """Node 0 is the head. `cpus` has each node's CPUs, and `environment` is added to that of every node."""

    def __init__(self, stack, cpus, environment):
        self._stack, self._cpus, self._clocks = stack, cpus, {}
        self.nodes = range(len(cpus))
        folder = tempfile.TemporaryDirectory(prefix="wy", dir="/tmp", ignore_cleanup_errors=True)
        self.folder = Path(stack.enter_context(folder))
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        token = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "RAY_worker_niceness": "0",
        }
        inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
        self.environment = inherited | token | certificates(self.folder) | environment
        # Each node has its own processes too: Ray's driver looks through them for its local node.
        holder = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", "echo; exec cat"]
        self._holders = [self._spawn(holder) for _ in range(len(cpus) + 1)]  # The last is the switch.
        for holder in self._holders:
            holder.stdout.readline()
        self._pids = [psutil.Process(holder.pid).children()[0].pid for holder in self._holders]
        self._ip(-1, "link add switch up type bridge")
        for node in self.nodes:
            self._ip(node, "link set lo up")
            pair = f"link add wire netns {self._pids[node]} type veth peer port{node} netns {self._pids[-1]}"
            subprocess.run(["ip", *pair.split()], check=True)
            self._ip(-1, f"link set port{node} master switch up")
            self._ip(node, f"addr add {IPS[node]}/24 dev wire", "link set wire up")
        self.address = self._address_from(self._start(0))
        for starting in [self._start(node, self.address) for node in self.nodes[1:]]:
            self._address_from(starting)

    def on(self, node, *command):
        """The command, as run on that node and with its view of the files."""
        return ["nsenter", "--target", str(self._pids[node]), "--net", "--pid", "--mount", *map(str, command)]

    def driver(self, *command, node=0):
        """The command, as run on that node but with our view of the files, hidden folders included."""
        enter = ["nsenter", "--target", str(self._pids[node]), "--net", "--pid"]
        return [*enter, "unshare", "--mount-proc", *map(str, command)]

    def hide(self, folder):
        """From now on every node, the head too, finds this folder empty and cannot write to it."""
        for node in self.nodes:
            subprocess.run(self.on(node, "mount", "-t", "tmpfs", "-o", "ro", "hidden", folder), check=True)

    def kill(self, node):
        """Every process of the node ends at once, as if it had lost power."""
        self._holders[node].kill()

    def cut(self, node):
        """The node's cable is pulled at the switch. It keeps its address."""
        self._ip(-1, f"link set port{node} down")

    def drop_address(self, node):
        """Not even the node's own processes can reach it at its address."""
        self._ip(node, f"addr del {IPS[node]}/24 dev wire")

    def seconds(self, node):
        """The processor time so far of the node's processes, ended ones too. No driver is among them."""
        assert self._clocks[node], "this kernel does not allow perf_event_open"
        return struct.unpack("Q", self._clocks[node].read(8))[0] / 1e9

    def traffic(self, node):
        """The bytes that a live node has received from the others so far, and those that it has sent them."""
        lines = Path(f"/proc/{self._pids[node]}/net/dev").read_text().splitlines()
        (counts,) = (line.partition(":")[2].split() for line in lines if line.strip().startswith("wire:"))
        return int(counts[0]), int(counts[8])

    def actors(self, node):
        """How many of our actors have ever started on the node, by their logs."""
        # Not through session_latest: each worker that starts removes that link and makes it again.
        logs = (self.folder / str(node)).glob("session_[0-9]*/logs/worker-*.out")
        return sum(":actor_name:_Worker" in log.read_text() for log in logs)

    def _ip(self, node, *commands):
        subprocess.run(self.on(node, "ip", "-batch", "-"), input="\n".join(commands), text=True, check=True)

    def _start(self, node, *head):
        arguments = IPS[node], self._cpus[node], self.folder / str(node), *head
        command = self.on(node, sys.executable, "-m", "support.node", *arguments)
        process = self._spawn(["sh", "-c", 'read _ && exec "$@"', "-", *command])  # It waits for its clock.
        clock = _task_clock(process.pid)
        self._clocks[node] = clock and self._stack.enter_context(clock)
        print(file=process.stdin, flush=True)
        return process

    def _address_from(self, node):
        address = node.stdout.readline().strip()
        assert address, "the node did not start"
        return address

    def _spawn(self, command):
        process = subprocess.Popen(
            command, env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._stack.enter_context(process)
        return process


@contextlib.contextmanager
def nodes(count, cpus=1, **environment):
    """`cpus` is one number for all nodes, or a list."""
    with contextlib.ExitStack() as stack:
        cluster = Cluster(stack, [cpus] * count if isinstance(cpus, int) else cpus, environment)
        for node in cluster.nodes:  # An orderly stop takes seconds, and longer on a broken network.
            stack.callback(cluster.kill, node)
        yield cluster


def two_nodes():
    return nodes(2)
