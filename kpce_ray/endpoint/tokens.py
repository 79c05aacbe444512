"""Bearer tokens. Without one, only this machine may call the server. The server keeps only the token's digest."""

import hashlib
import hmac

import regex

from kpce_ray.errors import KpceError
from kpce_ray.loopback import is_loopback


def token_digest(token: str | None, host: str) -> str | None:
    """Validate the token and return its digest. Only a server on a loopback address may run without a token."""
    advice = "Set KPCE_TOKEN to 16 or more letters, digits or marks, such as those of `openssl rand -hex 32`."
    if token is None:
        if not is_loopback(host):
            raise KpceError(f"Serving on {host} needs a bearer token. {advice}")
        return None
    if not regex.fullmatch("[!-~]{16,}", token):
        raise KpceError(f"The token is too short, or holds a space or a character that a header cannot. {advice}")
    return _digest(token)


def matches(token: str, digest: str) -> bool:
    return hmac.compare_digest(_digest(token), digest)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
