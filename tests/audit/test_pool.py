"""Closing the audit's pool is quiet, whatever is still queued."""

import threading

import pytest

from wareyard.audit.pool import Pool
from wareyard.progress import SILENT


@pytest.mark.slow
def test_closing_with_queued_work_raises_in_no_thread(monkeypatch):
    from joblib.externals.loky.process_executor import _ExecutorManagerThread as Manager

    raised, waiting = [], threading.Event()
    monkeypatch.setattr(threading, "excepthook", raised.append)
    usual = Manager.wait_result_broken_or_wakeup

    def hear_of_the_shutdown_before_the_deaths(manager):
        if waiting.is_set():
            return usual(manager)
        waiting.set()
        while not manager.is_shutting_down():
            threading.Event().wait(0.01)
        return None, False, None

    monkeypatch.setattr(Manager, "wait_result_broken_or_wakeup", hear_of_the_shutdown_before_the_deaths)
    pool = Pool(1, SILENT)
    assert waiting.wait(30)
    futures = [pool.submit(int) for _ in range(20)]
    pool.close()
    assert not raised
    assert all(future.done() for future in futures)
