"""Two Ray nodes with a token and mutual TLS, each in a network namespace that reaches only the other."""

import contextlib
import datetime
import ipaddress
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

IPS = ("10.77.0.1", "10.77.0.2")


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


class Cluster:
    def __init__(self, stack):
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wy", dir="/tmp")))
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        token = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "HOME": str(self.folder),
            "RAY_worker_niceness": "0",
        }
        self.environment = os.environ | token | certificates(self.folder)
        # Each node has its own processes too: Ray's driver looks through them for its local node.
        self._holders = [
            self._spawn(
                ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", "echo; exec cat"]
            )
            for _ in IPS
        ]
        for holder in self._holders:
            holder.stdout.readline()
        self._pids = [psutil.Process(holder.pid).children()[0].pid for holder in self._holders]
        link = ["ip", "link", "add", "wire", "netns", str(self._pids[0]), "type", "veth"]
        subprocess.run([*link, "peer", "name", "wire", "netns", str(self._pids[1])], check=True)
        for node, ip in enumerate(IPS):
            # The wire vanishes with either node, so each keeps its own address on loopback too.
            up = f"ip link set lo up && ip addr add {ip}/32 dev lo"
            up += f" && ip addr add {ip}/24 dev wire && ip link set wire up"
            subprocess.run(self.on(node, "sh", "-c", up), check=True)
        self.address = self._start(0)
        self._start(1, self.address)

    def on(self, node, *command):
        return ["nsenter", "--target", str(self._pids[node]), "--net", "--pid", "--mount", *map(str, command)]

    def kill(self, node):
        """Every process of the node ends at once, as if it had lost power."""
        self._holders[node].kill()

    def actors(self, node):
        """How many of our actors have ever started on the node, by their logs."""
        # Not through session_latest: each worker that starts removes that link and makes it again.
        logs = (self.folder / str(node)).glob("session_[0-9]*/logs/worker-*.out")
        return sum(":actor_name:_Worker" in log.read_text() for log in logs)

    def _start(self, node, *head):
        command = self.on(
            node, sys.executable, "-m", "support.node", IPS[node], self.folder / str(node), *head
        )
        address = self._spawn(command).stdout.readline().strip()
        assert address, "the node did not start"
        return address

    def _spawn(self, command):
        process = subprocess.Popen(
            command, env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._stack.enter_context(process)
        return process


@contextlib.contextmanager
def two_nodes():
    with contextlib.ExitStack() as stack:
        yield Cluster(stack)
