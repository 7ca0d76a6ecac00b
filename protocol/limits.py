"""The most that one message may hold. Every limit is checked when sending and again on receipt."""

MAX_ENVELOPE_BYTES = 256 * 2**20
MAX_PARTS = 4096
MAX_ARRAY_VALUES = 2**23
MAX_ARRAY_RANK = 3
MAX_PARTIES = 2**20
MAX_SERVERS = 1000  # of one role that a protocol adds
MAX_INDEX = 2**31 - 1
