"""One signature for several messages of one sender: it signs the root of a Merkle tree over them.

Each message carries its own path to the root, so it is attributable without the others.

Only one event's messages share a signature: a batch by host or by time would make the trace depend on the
number of workers.
"""

import hashlib
from collections.abc import Sequence

_DEPTH = 5
# To forge a message takes a second preimage. A collision serves only the signer, who then owns both.
_NODE = 16

BATCH = 2**_DEPTH
PROOF_BYTES = 1 + _DEPTH * _NODE  # the message's place, and then its path


def prove(statements: Sequence[bytes]) -> tuple[bytes, list[bytes]]:
    """The root for up to `BATCH` statements, and each one's proof."""
    level = [_leaf(each) for each in statements]
    level += [bytes(_NODE)] * (BATCH - len(level))
    proofs = [bytes([place]) for place in range(len(statements))]
    for depth in range(_DEPTH):
        proofs = [proof + level[(place >> depth) ^ 1] for place, proof in enumerate(proofs)]
        level = [_node(*pair) for pair in zip(level[::2], level[1::2], strict=True)]
    return level[0], proofs


def root_of(statement: bytes, proof: bytes) -> bytes | None:
    """None if the proof is malformed."""
    if len(proof) != PROOF_BYTES or (place := proof[0]) >= BATCH:
        return None
    node = _leaf(statement)
    for start in range(1, PROOF_BYTES, _NODE):
        other = proof[start : start + _NODE]
        node = _node(other, node) if place & 1 else _node(node, other)
        place >>= 1
    return node


def _leaf(statement: bytes) -> bytes:
    return hashlib.sha256(b"\0" + statement).digest()[:_NODE]


def _node(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\1" + left + right).digest()[:_NODE]
