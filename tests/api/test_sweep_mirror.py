import pytest

from wareyard.api.sweeps import mirror
from wareyard.errors import InputError


def test_a_folder_arrives_whole_and_as_private_in_parcels_of_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "PIECE_BYTES", 10_000)
    here, there = tmp_path / "here", tmp_path / "there"
    (here / "cell/private").mkdir(0o700, parents=True)
    contents = {"empty": b"", "even": bytes(20_000), "private/keys": bytes(range(251)) * 100}
    for name, content in contents.items():
        (here / "cell" / name).write_bytes(content)
    (here / "cell/private/keys").chmod(0o600)

    for parcel in mirror.parcels(mirror.entries(here, here / "cell")):
        pieces = mirror.read_pieces(here, parcel)
        assert sum(len(piece.data) for piece in pieces) <= 10_000
        mirror.write_pieces(there, pieces)

    assert {name: (there / "cell" / name).read_bytes() for name in contents} == contents
    assert [(there / "cell" / name).stat().st_mode & 0o777 for name in ("private", "private/keys")] == [
        0o700,
        0o600,
    ]


def test_nothing_is_written_outside_the_folder(tmp_path):
    piece = mirror.Piece(mirror.Entry("../stray", 0o100644, 1, 0), 0, b"x")
    with pytest.raises(InputError, match="outside"):
        mirror.write_pieces(tmp_path / "sweep", [piece])
    assert not list(tmp_path.iterdir())
