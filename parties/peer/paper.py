"""HMR as published (Wu, Liu and Zhou, 2019): each violation is followed by one epoch of calibration."""

from collections.abc import Sequence

from wareyard.models.calibration.additive import AdditiveScorer
from wareyard.models.calibration.base import CNN, Rates, Torch
from wareyard.models.calibration.calibrators import Custom
from wareyard.models.training.learners import Linear, Network
from wareyard.parties.peer.local_model import Example, LocalModel
from wareyard.parties.peer.session import Session
from wareyard.protocol.messages.hmr import Token
from wareyard.protocol.port import Port

# Algorithm 1 calibrates on local violations without counting them, so those that cannot be mended would
# keep it going for ever. After this many in a row, they are passed over until an example has been sent.
MAX_LOCAL_RUN = 20

# Algorithm 1 leaves the calibration open. benchmarks/tuning/hmr_paper.py chose these on validation rows.
EPOCHS = 1
REPLAYS = 10  # of each received example in an epoch. The authors' code shows it once.
AUTHORS_RATE = 1e-4


def calibration_rate(training_rate: float, rows: int) -> float:
    """The authors' peers have tens of thousands of rows. A smaller one's epoch has fewer steps, so larger."""
    return max(AUTHORS_RATE, training_rate * min(0.25, 100 / rows))


class PaperSession(Session):
    precision = "float16"
    draws_a_row_again = True

    def __init__(self, name: str, members: Sequence[str], local: LocalModel, exchange: int = 0) -> None:
        super().__init__(name, members, local, exchange)
        self._additive: AdditiveScorer | None = None
        if (step := self._settings.additive_step) is not None and isinstance(local.learner, Linear):
            self._additive = AdditiveScorer(local.learner, local.X, local.labels[local.y], step)
            local.model = self._additive.model()

    def _batch(self) -> int:
        return 1

    def _mends_local_violations(self, token: Token) -> bool:
        return token.local < MAX_LOCAL_RUN

    def _rates(self) -> Rates | None:
        learner = self._local.learner
        if not isinstance(learner, Network | CNN | Torch):
            return None
        rate = self._settings.rate or calibration_rate(learner.rate, len(self._local.y))
        return rate, rate

    def _calibrate(self, examples: Sequence[Example], port: Port) -> int:
        local = self._local
        if self._additive is None:
            local.reserve_for([example.label for example in examples])
            usual = 1 if isinstance(local.learner, Custom) else REPLAYS  # A plug-in weighs examples itself.
            return local.learn(EPOCHS, self._settings.replays or usual, port, rates=self._rates())
        for x, label, rival, positive, negative in examples:
            self._additive.update(
                x, local.labels[label] if positive else None, local.labels[rival] if negative else None
            )
        local.model = self._additive.model()
        return 4 * len(examples) * local.X.shape[1]
