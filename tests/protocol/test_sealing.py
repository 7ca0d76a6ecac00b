import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.hostile import SPECIFICATION
from support.scripted import Scripted, play, triple
from wareyard.folders import RunFolder
from wareyard.protocol.errors import Violation
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.elsi import Query, Upload, Weights
from wareyard.protocol.messages.triple import Triple
from wareyard.protocol.roster import Member, Opening, Roster
from wareyard.protocol.trace.verify import run_digest, verify
from wareyard.protocol.wire import batches, envelope
from wareyard.protocol.wire.codec import Plain
from wareyard.protocol.wire.keys import Identity
from wareyard.runtime.vetting import vet

A, B, C = (Identity(bytes([number]) * 32) for number in range(3))
MEMBERS = tuple(
    Member(n, "peer", who.signing_key, who.sealing_key) for n, who in zip("abc", (A, B, C), strict=True)
)
ROSTER = Roster(Opening(MEMBERS, ("setup",), bytes(32)))


def sealed(*payloads, sequence=0):
    header = envelope.Header(0, 0, 1, sequence, 0, "triple", 0.0, sum(map(len, payloads)))
    return envelope.seal(A, ROSTER, header, [Plain.of(payload) for payload in payloads])


@given(
    st.lists(st.sampled_from([0, 1, 239, 240, 65_519, 65_520]), min_size=1, max_size=20),
    st.integers(0, 2**31 - 1),
)
def test_the_size_is_known_before_sealing(lengths, sequence):
    data = sealed(*map(bytes, lengths), sequence=sequence)
    assert envelope.sealed_size(envelope.parse(data, ROSTER).header, lengths) == len(data)


def test_only_the_recipient_opens_an_envelope():
    data = sealed(b"a secret row", b"a model")
    parsed = envelope.parse(data, ROSTER)
    assert b"secret" not in data
    assert [plain.data for plain in envelope.unseal(B, ROSTER, parsed)] == [b"a secret row", b"a model"]
    with pytest.raises(Violation, match="does not open"):
        envelope.unseal(C, ROSTER, parsed)


def test_no_byte_of_an_envelope_can_change_unnoticed():
    data = sealed(b"row")
    for position in range(len(data)):
        with pytest.raises(Violation):
            parsed = envelope.parse(
                data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :], ROSTER
            )
            envelope.check_signature(ROSTER, parsed.header, parsed.commitment, parsed.signature)
            envelope.unseal(B, ROSTER, parsed)


def test_a_resend_is_identical_but_equal_payloads_cannot_be_matched_by_their_commitments():
    assert sealed(b"row") == sealed(b"row")
    first, second = (envelope.parse(sealed(b"row", sequence=n), ROSTER) for n in (0, 1))
    assert first.commitment != second.commitment


def test_a_signature_does_not_carry_over_to_another_run():
    parsed = envelope.parse(sealed(b"row"), ROSTER)
    other = Roster(Opening(MEMBERS, ("setup",), C.signing_key))
    with pytest.raises(Violation, match="signature"):
        envelope.check_signature(other, parsed.header, parsed.commitment, parsed.signature)


def test_a_broadcast_is_stored_once_and_counted_for_each_recipient(tmp_path):
    others = [Scripted(f"p{number}") for number in range(10)]
    _, trace = play(tmp_path, [Scripted("a", [(p.name, triple(width=10_000)) for p in others]), *others])
    assert 40_000 < trace.payload_bytes < 40_100
    assert sum(entry.bytes for entry in trace.messages()) > 400_000


def test_secrets_are_private_and_do_not_come_from_the_seed(tmp_path):
    traces = [play(tmp_path / n, [Scripted("a", [("b", triple())]), Scripted("b")])[1] for n in "xy"]
    assert traces[0].roster.members[0].signing_key != traces[1].roster.members[0].signing_key
    assert run_digest(traces[0]) == run_digest(traces[1])
    folder = RunFolder(tmp_path / "x")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder.private, folder.keys)] == [0o700, 0o600]


def test_the_digest_covers_the_plaintext(tmp_path):
    traces = [play(tmp_path / str(n), [Scripted("a", [("b", triple(n))]), Scripted("b")])[1] for n in (1, 2)]
    assert run_digest(traces[0]) != run_digest(traces[1])


def test_what_breaks_the_rules_is_not_even_sent(tmp_path):
    script = [
        ("market", triple()),
        ("market", Weights(Array.pack([1.0]), 0.0)),
        ("market", Query(cached=(-1,))),
        ("market", Upload(object())),
        ("market", {"rows": [[1.0, 2.0]]}),
        ("nobody", Query()),
        ("market", Upload(SPECIFICATION)),
    ]
    not_finite = Triple(Array.pack([float("inf")]), 0, 1, 0, True, False)
    parties = [Scripted("user", script, "user"), Scripted("market", role="market")]
    outcomes, trace = play(tmp_path, [*parties, Scripted("a", [("b", not_finite)]), Scripted("b")])
    reasons = ["role", "state", "schema", "schema", "schema", "address", "schema"]
    assert [(refusal.reason, refusal.message) for refusal in trace.refusals()] == [(r, None) for r in reasons]
    assert [entry.kind for entry in trace.messages()] == ["upload"]
    assert [got.message for _, got in outcomes["setup"]["market"]] == [Upload(SPECIFICATION)]


def test_vetting_a_batch_passes_exactly_the_signed_envelopes():
    batch = [sealed(b"row", sequence=number) for number in range(60)]
    forged = envelope.seal(C, ROSTER, envelope.parse(batch[0], ROSTER).header, [Plain.of(b"row")])
    spoilt = {3: forged, 20: b"", 41: forged, 59: batch[59][:-1]}
    vetted = vet([spoilt.get(place, data) for place, data in enumerate(batch)], ROSTER)
    assert [each and each.header.sequence for each in vetted] == [
        None if place in spoilt else place for place in range(60)
    ]


@given(st.integers(1, batches.BATCH))
def test_each_message_of_a_batch_is_attributable_alone_and_its_proof_serves_no_other(count):
    headers = [envelope.Header(0, 0, 1, number, 0, "triple", 0.0, 3) for number in range(count + 1)]
    *batch, stranger = (envelope.encrypt(A, ROSTER, header, [Plain.of(b"row")]) for header in headers)
    signed = envelope.sign_batch(A, ROSTER, batch)
    assert len({each.signature[:64] for each in signed}) == 1
    for each in signed:
        assert envelope.link_size(each, len(envelope.encoded(each))) == envelope.sealed_size(each.header, [3])
        envelope.check_signature(ROSTER, each.header, each.commitment, each.signature)
        for other in (stranger, *(other for other in batch if other.header != each.header)):
            with pytest.raises(Violation, match="not that of a"):
                envelope.check_signature(ROSTER, other.header, other.commitment, each.signature)


def test_no_byte_of_a_batchs_signature_or_proof_can_change_or_go():
    header = envelope.Header(0, 0, 1, 0, 0, "triple", 0.0, 3)
    unsigned = envelope.encrypt(A, ROSTER, header, [Plain.of(b"row")])
    (good,), (forged,) = (envelope.sign_batch(who, ROSTER, [unsigned]) for who in (A, C))
    whole = good.signature
    flipped = (
        whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :]
        for at in range(len(whole))
        for bit in (1, 128)
    )
    for signature in (forged.signature, whole[:64], whole[:-16], *flipped):
        with pytest.raises(Violation, match="signature"):
            envelope.check_signature(ROSTER, header, good.commitment, signature)


def test_a_long_broadcast_takes_few_signatures_and_no_more_bytes(tmp_path):
    class Foreseeing(Scripted):
        def begin(self, port):
            for name in names:
                self.log.append(port.size(name, triple()))
                port.send(name, triple())

    names = [f"p{number}" for number in range(2 + 32 + 3)]
    outcomes, trace = play(tmp_path, [Foreseeing("a"), *map(Scripted, names)])
    entries = list(trace.messages())
    assert [entry.size for entry in entries] == outcomes["setup"]["a"]
    assert len({entry.size for entry in entries}) == 1
    assert len({entry.sent.signature[:64] for entry in entries}) == 2 + 2
    assert all(entry.accepted for entry in entries) and verify(trace).messages == len(names)
