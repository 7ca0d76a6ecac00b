"""Counts the market's computation, which it pays for in virtual time."""


class FlopCounter:
    """Floating-point operations since they were last taken."""

    def __init__(self) -> None:
        self._flops = 0

    def add(self, flops: int) -> None:
        self._flops += flops

    def take(self) -> int:
        flops, self._flops = self._flops, 0
        return flops
