"""How texts become bytes and come back, in every layer."""

from __future__ import annotations


def as_bytes(text: str) -> bytes:
    """UTF-8. A lone surrogate stands for a byte that is not UTF-8, as SQL_ASCII can hold."""
    return text.encode("utf-8", "surrogateescape")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
