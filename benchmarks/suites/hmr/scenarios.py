"""The scenarios that are measured, with their seeds, and the ways in which each is calibrated."""

from typing import Any, NamedTuple

_DEFAULT = {"hmr.method": "default"}
_NO_ROWS = _DEFAULT | {"hmr.budget": 0}
_NETWORK = {"kind": "network", "hidden": [128], "epochs": 15, "rate": 0.004, "decay": 0.1}
WAYS: dict[str, dict[str, Any]] = {
    "default": _DEFAULT,
    "no-rows": _NO_ROWS,
    "paper": {"hmr.method": "paper"},
    "all-rows": _DEFAULT | {"hmr.stop_early": False},
    "no-relay": _NO_ROWS | {"hmr.laps": 0},
    "broadcast": _NO_ROWS | {"hmr.method": "broadcast"},
    "broadcast-rows": {"hmr.method": "broadcast"},
    "three-kinds": _NO_ROWS | {"hmr.learners": [_NETWORK, "linear", "lightgbm"]},
}


class Effort(NamedTuple):
    seeds: int
    seconds: float  # for one seed


class Measured(NamedTuple):
    """Every scenario also has the way `no-rows`, on the seeds of `default`, whose seconds include it."""

    ways: dict[str, Effort]
    choosing: float = 0  # the seconds in which the rivals choose their settings, or 0 if it has no rivals
    playing: float = 0  # their seconds for one seed
    needs: tuple[str, ...] = ()

    @property
    def seeds(self) -> range:
        return range(self.ways["default"].seeds)


def _ways(default: tuple[int, float], **others: tuple[int, float]) -> dict[str, Effort]:
    return {name.replace("_", "-"): Effort(*each) for name, each in {"default": default, **others}.items()}


_DATA, _TORCH, _BOTH = ("data",), ("torch",), ("data", "torch")
SCENARIOS = {
    "fashion-2a": Measured(_ways((5, 12), paper=(2, 40)), 20, 6),
    "fashion-2b": Measured(_ways((5, 12), paper=(2, 38)), 18, 5),
    "fashion-2c": Measured(_ways((5, 11), paper=(2, 38), all_rows=(3, 12)), 12, 5),
    "fashion-3a": Measured(_ways((5, 15), paper=(2, 30)), 18, 6),
    "fashion-3b": Measured(_ways((5, 14), paper=(2, 28)), 18, 6),
    "fashion-7": Measured(_ways((5, 35), paper=(2, 22)), 110, 11),
    "fashion-100": Measured(
        _ways((5, 27), no_relay=(3, 14), broadcast=(3, 40), three_kinds=(3, 60)), 120, 24
    ),
    "fashion-1000": Measured(_ways((3, 75))),
    "hmr-toy": Measured(_ways((5, 2), paper=(5, 1)), 40, 6),
    "digits": Measured(_ways((5, 2), paper=(5, 1)), 8, 1),
    "hapt-hmr": Measured(_ways((5, 22), paper=(2, 10), all_rows=(3, 18)), 55, 8, _DATA),
    "gas-hmr": Measured(_ways((5, 32), paper=(2, 140), all_rows=(3, 18)), 32, 7, _DATA),
    "cifar10-hmr": Measured(_ways((5, 45), paper=(2, 18)), 130, 28, _DATA),
    "fashion-cnn-2c": Measured(_ways((2, 170), paper=(2, 150)), 200, 30, _TORCH),
    "fashion-cnn-3b": Measured(_ways((2, 230), paper=(2, 110)), 360, 70, _TORCH),
    "scripts": Measured(_ways((5, 230), paper=(3, 70)), 75, 20, _BOTH),
    "handwriting": Measured(_ways((2, 500), paper=(3, 140), broadcast_rows=(2, 150)), 45, 10, _BOTH),
}
SPLITS = [f"fashion-{split}" for split in ("2a", "2b", "2c", "3a", "3b", "7")]
UNSEEN = ["scripts", "hapt-hmr", "gas-hmr"]  # They have three kinds of learner, and chose no constant.
