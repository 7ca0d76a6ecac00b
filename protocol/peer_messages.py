"""What peers say to each other (HMR)."""

from typing import ClassVar

from wareyard.protocol.arrays import Array
from wareyard.protocol.schema import IDLE, Index, Message, Rule


class Triple(Message, frozen=True):
    kind: ClassVar[str] = "triple"
    x: Array
    y: Index
    wrong: Index


RULES = (Rule(Triple, "peer", "peer", (IDLE, "open"), "open", "calibration", carries_row=True),)
