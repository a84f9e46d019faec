"""What `hashlib` would take from OpenSSL."""

import hashlib
import hmac
import operator
from collections.abc import Buffer


def pbkdf2_hmac(
    hash_name: str, password: Buffer, salt: Buffer, iterations: int, dklen: int | None = None
) -> bytes:
    """Password based key derivation function 2 (PKCS #5 v2.0) with HMAC as pseudorandom function."""
    keyed = hmac.new(bytes(memoryview(password)), digestmod=hash_name)
    size = keyed.digest_size
    length = size if dklen is None else operator.index(dklen)
    if operator.index(iterations) < 1:
        raise ValueError("iteration value must be greater than 0.")
    if length < 1:
        raise ValueError("key length must be greater than 0.")

    # HMAC's own methods would triple the cost of an iteration.
    new_inner, new_outer = (getattr(keyed, half).copy for half in ("_inner", "_outer"))
    key = bytearray()
    for index in range(1, -(-length // size) + 1):
        link, block = bytes(memoryview(salt)) + index.to_bytes(4), 0
        for _ in range(iterations):
            inner, outer = new_inner(), new_outer()
            inner.update(link)
            outer.update(inner.digest())
            link = outer.digest()
            block ^= int.from_bytes(link)
        key += block.to_bytes(size)
    return bytes(key[:length])


def install() -> None:
    pbkdf2_hmac.__module__ = "hashlib"
    vars(hashlib)["pbkdf2_hmac"] = pbkdf2_hmac
    vars(hashlib)["__all__"] += ("pbkdf2_hmac",)
