"""Which encoding a user's file is in.

chardet finds it, since charset-normalizer misreads some small tables, valid UTF-8 among them.
"""

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "iso8859-1")


def encoding_of(data: bytes) -> str:
    """One of `ENCODINGS`. What chardet takes for binary data is left for the reader to refuse."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    return (found["encoding"] or "windows-1252").lower()
