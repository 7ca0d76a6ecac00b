"""A remedy does not promise what a setting cannot do."""

import pytest

from wareyard.audit.findings.finding import Finding
from wareyard.audit.findings.remedies import remedy


@pytest.mark.parametrize("payload", ["specification", "model"])
def test_copies_in_what_a_plug_in_may_have_built_send_the_reader_to_the_plug_in(payload):
    found = Finding(
        observer="market",
        kind="describe",
        attack="copies",
        verdict="leak",
        method="copies",
        payload=payload,
        about="user",
        lane="centre",
        evidence=(),
        messages=1,
    )
    usual, with_plugins = (remedy(found, private=False, plugins=plugins) for plugins in (False, True))
    assert "plug-in" not in usual
    assert with_plugins.startswith(f"If a plug-in builds this {payload}") and with_plugins.endswith(usual)
