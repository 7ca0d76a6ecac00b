"""How large a model may be, and the error for one that is refused."""

from wareyard.errors import InputError

MAX_BYTES = 64 * 2**20
MAX_NODES = 20_000
MAX_FIELDS = 500_000
MAX_RANK = 6
MAX_TREE_DEPTH = 512
# Of all the tensors that a graph computes in one call. A wide graph is given fewer rows at a time.
MAX_VALUES = 2**24
MAX_ROWS_A_CALL = 1024
MAX_FLOPS_A_ROW = 2 * 10**9


class ModelError(InputError):
    """A model is refused, or fails when it is run."""


def require(holds: object, reason: str) -> None:
    if not holds:
        raise ModelError(reason)


def check_size(size: int, cause: str) -> None:
    """Refuses a model that is sure to be too large, before the work of making it."""
    require(size <= MAX_BYTES, f"{cause} take at least {size:,} bytes, and a model's limit is {MAX_BYTES:,}")


def first_line(error: Exception) -> str:
    """A library's complaint, cut short and made printable, because it may quote a stranger's bytes."""
    line = str(error).strip().partition("\n")[0][:240] or type(error).__name__
    return "".join(char if char.isprintable() else "?" for char in line)
