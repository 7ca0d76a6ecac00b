"""Notices that Ray's head is gone. Ray itself would block every call, and at last end the whole process."""

import time

from wareyard.errors import InputError, RunError
from wareyard.runtime.ray_backend.cluster import knock

# Long enough for a busy or restarting head, and shorter than the minute after which Ray gives up.
_PATIENCE_SECONDS = 20


class Head:
    def __init__(self, address: str) -> None:
        self._address = address
        self.lost = False
        # A Ray that the caller set up may reach its head in a way that we cannot.
        self._watched = self._answers()

    def check(self) -> None:
        """Returns once the head answers."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._watched and not self.lost and not self._answers():
            self.lost = time.monotonic() > deadline
            time.sleep(0.5)
        if self.lost:
            raise RunError(
                f"Ray's head at {self._address} no longer answers. "
                "Once Ray can run again, repeat the command with --resume and the run's folder as --out."
            )

    @property
    def present(self) -> bool:
        """Whether it answers now, without waiting for it to come back."""
        return not self._watched or (not self.lost and self._answers())

    def _answers(self) -> bool:
        try:
            knock(self._address)
        except InputError:
            return False
        return True
