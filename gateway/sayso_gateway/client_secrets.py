"""Short-lived keys to the realtime socket, for a browser that must not hold a lasting one.

A secret carries its own expiry and session, signed with an API key. So nothing is stored, every gateway
with that key accepts it, and withdrawing the key withdraws it.
"""

import base64
import functools
import hashlib
import hmac
import json
import secrets
import time
import zlib
from collections.abc import Sequence
from typing import Any

from sayso_gateway.errors import ApiError, over_limit

PREFIX = "ek_"

_LONGEST = 4000  # characters: it travels in a header, whose size proxies limit
_FORMAT = b"sayso client secret 1"
_ROUNDS = 50_000


def issue(session: dict[str, Any], expires_at: int, key: bytes) -> str:
    grant = {"session": session, "expires_at": expires_at, "nonce": secrets.token_hex(8)}
    body = base64.urlsafe_b64encode(zlib.compress(json.dumps(grant).encode())).rstrip(b"=")
    if len(secret := f"{PREFIX}{body.decode()}.{_signature(body, key).decode()}") > _LONGEST:
        message = "`session` is too long to fit in a secret. Send its long texts with `session.update`."
        raise over_limit("session", message)
    return secret


def redeem(secret: str, keys: Sequence[bytes]) -> dict[str, Any]:
    """The settings that the secret's sessions start with. A server without keys signs with an empty one."""
    body, _, signature = secret.removeprefix(PREFIX).encode(errors="replace").partition(b".")
    if not any(hmac.compare_digest(signature, _signature(body, key)) for key in keys or [b""]):
        raise ApiError(401, "The client secret is not right.", code="invalid_api_key")
    grant = json.loads(zlib.decompress(base64.urlsafe_b64decode(body + b"==")))
    if time.time() >= grant["expires_at"]:
        raise ApiError(401, "The client secret has expired. Ask for a new one.", code="invalid_api_key")
    return dict(grant["session"])


def _signature(body: bytes, key: bytes) -> bytes:
    return hmac.new(_stretched(key), body, "sha256").hexdigest().encode()


@functools.cache
def _stretched(key: bytes) -> bytes:
    """Whoever holds a secret can test guesses at the key against it, so each guess is made slow."""
    return hashlib.pbkdf2_hmac("sha256", key, _FORMAT, _ROUNDS)
