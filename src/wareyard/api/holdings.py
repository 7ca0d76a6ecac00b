"""What a saved market holds, in a form that can be compared."""

import hashlib
from contextlib import closing
from pathlib import Path

import msgspec

from wareyard.market.registry.changes import Admitted
from wareyard.scenarios.market.saved import open_store


def holdings(path: Path) -> set[bytes]:
    """A hash of each submission. Ids, the tree and measured losses are left out: a search changes them."""
    with closing(open_store(path)) as store:
        changes = (change for rows in store.paging() if rows for change in store.page(rows))
        admitted = (change for change in changes if isinstance(change, Admitted))
        return {hashlib.sha256(msgspec.msgpack.encode(change)).digest() for change in admitted}
