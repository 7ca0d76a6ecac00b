"""`data.users.unseen` as a list of names."""

import numpy as np
import pytest

from support.tables import loaded
from wareyard import InputError

SITES = np.repeat(["Lyon", "Porto", "Graz", "7", "Tiny"], [40, 40, 40, 40, 5])
TABLE = {"site": SITES, "x": np.sin(np.arange(165)), "y": np.cos(np.arange(165))}


def load(unseen):
    return loaded(table=TABLE, target="y", party="site", min_rows=20, users={"unseen": unseen})


@pytest.mark.parametrize(("unseen", "names"), [(["porto", 7], {"Porto", "7"}), ("Graz", {"Graz"})])
def test_the_named_parts_have_users_and_no_developer(unseen, names):
    data = load(unseen)
    assert set(data.unseen) == names == {site for _, rows in data.users for site in SITES[rows.ids]}
    assert {part.name for part in data.parts} == {"Lyon", "Porto", "Graz", "7"} - names


def test_naming_the_parts_that_a_share_drew_gives_the_same_data():
    drawn = load(0.5)
    assert load(list(drawn.unseen)[::-1]).fingerprint == drawn.fingerprint != load(0).fingerprint
    assert load([]).fingerprint == load(0).fingerprint


@pytest.mark.parametrize(
    ("unseen", "message"),
    [
        (["Lyom"], "there is no part 'Lyom'. Did you mean 'Lyon'?"),
        (["Tiny"], "'Tiny' is left out, as it has too few rows"),
        (["Lyon", "Porto", "Graz", 7], "names every part"),
    ],
)
def test_a_name_that_cannot_be_used_is_refused(unseen, message):
    with pytest.raises(InputError, match=message):
        load(unseen)
