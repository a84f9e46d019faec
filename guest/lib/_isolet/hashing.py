"""What `hashlib` would take from OpenSSL."""

import _isolet_core as core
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


def scrypt(
    password: bytes, *, salt: bytes, n: int, r: int, p: int, maxmem: int = 0, dklen: int = 64
) -> bytes:
    """scrypt password-based key derivation function."""
    size = 128 * r
    if n < 2 or n & (n - 1):
        raise ValueError("n must be a power of 2.")
    if min(r, p, dklen) < 1 or size * (n + p + 2) > (maxmem or 32 << 20):
        raise ValueError(
            "invalid parameter combination for n, r, p, maxmem and dklen, or memory limit exceeded"
        )
    blocks = pbkdf2_hmac("sha256", password, salt, 1, p * size)
    mixed = b"".join(core.scrypt_mix(blocks[at : at + size], n) for at in range(0, p * size, size))
    return pbkdf2_hmac("sha256", password, mixed, 1, dklen)


def install() -> None:
    for function in (pbkdf2_hmac, scrypt):
        function.__module__ = "hashlib"
        setattr(hashlib, function.__name__, function)
    vars(hashlib)["__all__"] += ("pbkdf2_hmac",)
