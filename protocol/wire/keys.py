"""Each party's secret, the keys derived from it, and the file that keeps the secrets."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from nacl.bindings import crypto_sign, crypto_sign_BYTES, crypto_sign_open, crypto_sign_seed_keypair
from nacl.exceptions import BadSignatureError

from wareyard.folders import sync, write_whole
from wareyard.protocol.errors import TraceError

KEYS_FORMAT = 1
Secret = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class Identity:
    """Everything here follows from one secret, so a party that is replayed sends the same bytes."""

    def __init__(self, secret: bytes) -> None:
        self._keyed = HMAC(secret, SHA256())
        # Ed25519 is most of a small message's cost, and libsodium's takes half the time of OpenSSL's.
        self.signing_key, self._signer = crypto_sign_seed_keypair(self.derive(b"sign"))
        self._opener = X25519PrivateKey.from_private_bytes(self.derive(b"seal"))
        self.sealing_key = self._opener.public_key().public_bytes_raw()
        self._pair_keys: dict[bytes, bytes] = {}

    def derive(self, purpose: bytes, context: bytes = b"") -> bytes:
        mac = self._keyed.copy()
        mac.update(purpose + b"\0" + context)
        return mac.finalize()

    def sign(self, data: bytes) -> bytes:
        return crypto_sign(data, self._signer)[:crypto_sign_BYTES]

    def pair_key(self, sealing_key: bytes) -> bytes:
        """The key that this party shares with the owner of `sealing_key` and with nobody else."""
        if sealing_key not in self._pair_keys:
            shared = self._opener.exchange(X25519PublicKey.from_public_bytes(sealing_key))
            pair = b"".join(sorted([self.sealing_key, sealing_key]))
            self._pair_keys[sealing_key] = HKDF(SHA256(), 32, None, b"wareyard pair" + pair).derive(shared)
        return self._pair_keys[sealing_key]


def is_signed(signing_key: bytes, signature: bytes, data: bytes) -> bool:
    if len(signing_key) != 32 or len(signature) != crypto_sign_BYTES:
        return False
    try:
        crypto_sign_open(signature + data, signing_key)
    except BadSignatureError:
        return False
    return True


class Secrets(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The recorder's secret, and the parties' in the roster's order."""

    format: int
    recorder: Secret
    parties: Sequence[Secret]

    @classmethod
    def draw(cls, parties: int) -> "Secrets":
        """From the operating system: knowing the scenario's seed must not open a trace."""
        return cls(KEYS_FORMAT, secrets.token_bytes(32), [secrets.token_bytes(32) for _ in range(parties)])

    def save(self, path: Path) -> None:
        """They are on disk when this returns: a trace that outlasts its keys can never be opened."""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(path, msgspec.msgpack.encode(self), mode=0o600, durable=True)
        sync(path.parent.parent)  # Their folder may be new too.

    @classmethod
    def load(cls, path: Path) -> "Secrets":
        try:
            loaded = msgspec.msgpack.decode(path.read_bytes(), type=cls)
        except OSError as error:
            raise TraceError(f"Cannot read the keys in {path}: {error.strerror}.") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise TraceError(f"The keys in {path} are damaged: {error}.") from None
        if loaded.format != KEYS_FORMAT:
            raise TraceError(
                f"The keys in {path} have format {loaded.format}, which this wareyard cannot read."
            )
        return loaded
