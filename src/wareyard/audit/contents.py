"""What each kind of message holds, and whose rows that is about. A new kind of message is added here."""

from collections import defaultdict
from functools import cached_property

from wareyard.audit.disclosures import Disclosure, Disclosures
from wareyard.audit.truth import Truth
from wareyard.audit.versions import Versions
from wareyard.audit.visits import Reply, Visit
from wareyard.protocol.market_messages import Anchor, Anchors, Delivery, Receipt, Submit, Upload, Weights
from wareyard.protocol.parts import ModelPart
from wareyard.protocol.peer_messages import ClassSpecifications, PeerModel, Triple
from wareyard.protocol.reader import Entry
from wareyard.protocol.schema import Message


class Contents:
    """Reads messages in the trace's order. It follows the market's ids back to their developers."""

    def __init__(self, truth: Truth | None) -> None:
        self.visits: defaultdict[str, dict[tuple[str, int], Visit]] = defaultdict(dict)
        self.versions = Versions(truth)
        self._made = Disclosures(truth)
        self._submitted: dict[tuple[str, int], Disclosure] = {}
        self._admitted: dict[tuple[str, int], int] = {}
        self._cached: dict[tuple[str, str, int], Disclosure] = {}
        self._receivers: set[tuple[str, str]] = set()

    def note_receipt(self, entry: Entry, receipt: Receipt) -> None:
        """The market acts on what it admits, whether or not its receipt arrives."""
        self._admitted[entry.recipient, entry.exchange] = receipt.refusals.count(None)

    def read(self, entry: Entry, message: Message) -> list[Disclosure]:
        sender = entry.sender
        match message:
            case Submit():
                described = self._made.specifications(sender, [message.specification])
                if entry.accepted:
                    self._submitted[sender, entry.exchange] = described
                return [described, *(self._made.model(sender, part) for part in message.models)]
            case Upload():
                self._visit(entry, sender).upload = message.specification.specification
                return [self._made.specifications(sender, [message.specification])]
            case Anchors():
                return [seen for anchor in message.anchors if (seen := self._anchor(entry, anchor))]
            case Weights():
                self._answer(entry, Reply(message.by_place(), message.zeta))
            case Delivery():
                return [self._learnware(entry, message.learnware, message.model)]
            case ClassSpecifications(classes) if classes:
                parts, labels = [each.specification for each in classes], tuple(c.label for c in classes)
                return [self._made.specifications(sender, parts, labels)]
            case PeerModel(model=ModelPart() as part):
                made = self._made.model(
                    sender, part, message.classes, (entry.lane, sender) in self._receivers
                )
                self.versions.note_model(entry, message.classes, part.model, made)
                return [made]
            case Triple():
                self._receivers.add((entry.lane, entry.recipient))
                made = self._made.triple(sender, message)
                self.versions.note_triple(entry, message, made.owner)
                return [made]
        return []

    @cached_property
    def catalogue(self) -> tuple[list[Disclosure], list[str]]:
        """The market's specifications, and each learnware's developer, in the order of the market's ids."""
        specifications: dict[bytes, Disclosure] = {}
        developers: list[str] = []
        for key, described in sorted(self._submitted.items()):
            if admitted := self._admitted.get(key, 0):
                specifications.setdefault(described.specifications[0].digest, described)
                developers += [described.owner] * admitted
        return list(specifications.values()), developers

    def _learnware(self, entry: Entry, learnware: int, part: ModelPart) -> Disclosure:
        developers = self.catalogue[1]
        return self._made.model(developers[learnware] if learnware < len(developers) else entry.sender, part)

    def _anchor(self, entry: Entry, anchor: Anchor) -> Disclosure | None:
        """None for an anchor that is only named."""
        known, key = self.catalogue[0], (entry.lane, entry.recipient, anchor.id)
        visit = self._visit(entry, entry.recipient, evidence=False)
        if anchor.id >= len(known):
            visit.crafted.add(len(visit.anchors))
            visit.anchors.append(anchor.specification.specification if anchor.specification else None)
            return None
        if anchor.specification is not None:
            self._cached[key] = self._made.specifications(known[anchor.id].owner, [anchor.specification])
        held = self._cached.get(key)
        visit.anchors.append(held.specifications[0] if held else None)
        return held if anchor.specification else None

    def _answer(self, entry: Entry, reply: Reply) -> None:
        visit = self._visit(entry, entry.sender)
        if all(place < len(visit.anchors) and visit.anchors[place] for place in reply.weights):
            visit.replies.append(reply)

    def _visit(self, entry: Entry, user: str, evidence: bool = True) -> Visit:
        visit = self.visits[entry.lane].setdefault((user, entry.exchange), Visit(user))
        if evidence:
            visit.messages.append(entry.number)
        return visit
