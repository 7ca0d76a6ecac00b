"""Whether the audit's trials catch a mechanism that adds too little noise, and spare one that adds it all."""

from unittest import mock

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.suites.privacy.runs import Json, Values
from wareyard.audit.attacks.trials import try_mechanisms
from wareyard.methods.privacy.gaussian import Gaussian
from wareyard.progress import SILENT
from wareyard.scenarios.config.loading import make_plan

# Each task's kind of scenario, and whether it classifies.
TASKS = {"numbers": ("market", False), "classes": ("market", True), "peers": ("hmr", True)}
SHARES = {"all": 1, "half": 0.5, "tenth": 0.1}
# By ε and effort. What the least effort catches needs no trial with more.
TRIED = {(8, 1): ("all", "half", "tenth"), (1, 1): ("all", "half", "tenth"), (1, 16): ("all", "half")}


def measure(setup: Setup, epsilon: float, effort: int, share: str) -> Json:
    """For each task and mechanism, the stated ε and the lower bound."""
    whole, bounds = Gaussian.noise, {}
    with mock.patch.object(Gaussian, "noise", lambda *arguments: SHARES[share] * whole(*arguments)):
        for task, (kind, classifying) in TASKS.items():
            scenario = make_plan({"kind": kind, "privacy": {"epsilon": epsilon}}).scenario
            for each in try_mechanisms(scenario, classifying, effort, SILENT):
                bounds[f"{task}: {each.mechanism}"] = [each.epsilon_stated, each.epsilon_lower_bound]
    return bounds


def too_little_noise(values: Values) -> str:
    def caught(epsilon: float, effort: int, share: str) -> int:
        bounds = values[f"too-little-noise/{epsilon}/{effort}/{share}"].values()
        return sum(bound > stated for stated, bound in bounds)

    blamed = sum(caught(*each, "all") for each in TRIED)
    return (
        f"Of {len(values['too-little-noise/8/1/all'])} mechanisms with a tenth of their noise, trials catch "
        f"{caught(8, 1, 'tenth')} at ε = 8 and {caught(1, 1, 'tenth')} at ε = 1. With half, they catch "
        f"{caught(8, 1, 'half')} and {caught(1, 1, 'half')} ({caught(1, 16, 'half')} with `--effort 16`). "
        f"They blame {blamed or 'none'} with all its noise"
    )


SUITE = Suite(
    [
        Case(f"too-little-noise/{epsilon}/{effort}/{share}", measure, (epsilon, effort, share), 8 * effort)
        for (epsilon, effort), shares in TRIED.items()
        for share in shares
    ],
    {"too-little-noise": too_little_noise},
)
