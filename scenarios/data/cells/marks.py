"""How people write "no value". All marks are in lower case, and match any case."""

# fmt: off
MISSING_ANYWHERE = (
    "", "?", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "<na>", "\\n", "#n/a", "#na", "#div/0!",
    "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!", "#nv", "#wert!",
)
# Among words these may be real categories: a severity of "none", or the sign "-".
MISSING_AMONG_NUMBERS = (
    "-", "--", "---", "–", "—", ".", "..", "...", "*", "none", "nil", "missing", "unknown", "n.d.", "nd",
    "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity",
)
# fmt: on
GAPS = frozenset(MISSING_ANYWHERE + MISSING_AMONG_NUMBERS)
