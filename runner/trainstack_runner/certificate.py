"""A TLS key and its self-signed certificate, which every node derives from one secret.

An image need not have `cryptography` or `openssl`, and `ssl` cannot make either. The curve is P-256, since FIPS builds
of OpenSSL refuse Ed25519. The arithmetic is not constant-time; it runs once, on no input but the secret.
"""

from __future__ import annotations

import base64
import hashlib
import hmac

_PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1
_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
_BASE = (
    0x6B17D1F2E12C4247F8BCE6E563A440F277037D812DEB33A0F4A13945D898C296,
    0x4FE342E2FE1A7F9B8EE7EB4A7C0F9E162BCE33576B315ECECBB6406837BF51F5,
)
# Object identifiers, in DER.
_EC_KEY = bytes.fromhex("06072a8648ce3d0201")
_P256 = bytes.fromhex("06082a8648ce3d030107")
_ECDSA_SHA256 = bytes.fromhex("06082a8648ce3d040302")
_COMMON_NAME = bytes.fromhex("0603550403")
_KEY_ID = bytes.fromhex("0603551d0e")
# Extensions that strict checks want of a root: it is an authority, and its key signs data and certificates.
_IS_AUTHORITY = bytes.fromhex("300f 0603551d13 0101ff 0405 30030101ff")
_KEY_USAGE = bytes.fromhex("300e 0603551d0f 0101ff 0404 03020284")
_INTEGER, _BITS, _OCTETS, _TEXT, _SHORT_TIME, _TIME, _SEQUENCE, _SET, _TAGGED = 2, 3, 4, 12, 23, 24, 48, 49, 160


def key_and_certificate(secret: str) -> str:
    """As PEM. It never expires, so clocks do not matter: its life is that of the secret."""
    key = _derive(secret, b"key")
    public = b"\4" + b"".join(part.to_bytes(32, "big") for part in _times_base(key))
    name = _sequence(_der(_SET, _sequence(_COMMON_NAME, _der(_TEXT, b"trainstack"))))
    validity = _sequence(_der(_SHORT_TIME, b"700101000000Z"), _der(_TIME, b"99991231235959Z"))
    subject_key = _sequence(_sequence(_EC_KEY, _P256), _der(_BITS, b"\0" + public))
    key_id = _sequence(_KEY_ID, _der(_OCTETS, _der(_OCTETS, hashlib.sha256(public).digest()[:20])))
    extensions = _der(_TAGGED + 3, _sequence(_IS_AUTHORITY, _KEY_USAGE, key_id))
    version_3, serial = _der(_TAGGED, _integer(2)), _integer(1)
    body = _sequence(version_3, serial, _sequence(_ECDSA_SHA256), name, validity, name, subject_key, extensions)

    nonce = _derive(secret, body)
    r = _times_base(nonce)[0] % _ORDER
    s = (int(hashlib.sha256(body).hexdigest(), 16) + r * key) * pow(nonce, -1, _ORDER) % _ORDER
    signature = _der(_BITS, b"\0" + _sequence(_integer(r), _integer(s)))
    private = _sequence(_integer(1), _der(_OCTETS, key.to_bytes(32, "big")), _der(_TAGGED, _P256))
    return _pem("CERTIFICATE", _sequence(body, _sequence(_ECDSA_SHA256), signature)) + _pem("EC PRIVATE KEY", private)


def _derive(secret: str, purpose: bytes) -> int:
    return int.from_bytes(hmac.digest(secret.encode(), purpose, "sha512"), "big") % (_ORDER - 1) + 1


def _times_base(factor: int) -> tuple[int, int]:
    point = _BASE
    for bit in f"{factor:b}"[1:]:
        point = _add(point, point)
        if bit == "1":
            point = _add(point, _BASE)
    return point


def _add(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
    (x, y), (other_x, other_y) = first, second
    rise, run = (3 * x * x - 3, 2 * y) if first == second else (other_y - y, other_x - x)
    slope = rise * pow(run, -1, _PRIME)
    sum_x = (slope * slope - x - other_x) % _PRIME
    return sum_x, (slope * (x - sum_x) - y) % _PRIME


def _der(tag: int, content: bytes) -> bytes:
    size = len(content)
    length = [size] if size < 128 else [129, size] if size < 256 else [130, *divmod(size, 256)]
    return bytes([tag, *length]) + content


def _sequence(*parts: bytes) -> bytes:
    return _der(_SEQUENCE, b"".join(parts))


def _integer(value: int) -> bytes:
    return _der(_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, "big"))


def _pem(label: str, content: bytes) -> str:
    return f"-----BEGIN {label}-----\n{base64.encodebytes(content).decode()}-----END {label}-----\n"
