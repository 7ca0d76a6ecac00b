import pytest

from support.browser import chromium, visitor


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path_factory):
    with visitor(browser, tmp_path_factory.mktemp("alone")) as opener:
        yield opener
