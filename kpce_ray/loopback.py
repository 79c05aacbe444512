"""Limits a server that has no token to requests from the user's own machine and from the server's own pages."""

import ipaddress
import re

from starlette.exceptions import HTTPException
from starlette.requests import Request


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def refuse_other_sites(request: Request) -> None:
    """Refuse a foreign Host or Origin. Any web page can send to 127.0.0.1, and read the answer by DNS rebinding."""
    host, origin = request.headers.get("host", "localhost").lower(), request.headers.get("origin")
    if not is_loopback(re.sub(r":\d+$", "", host).removeprefix("[").removesuffix("]")):
        raise HTTPException(403, "This server answers only to the Host localhost or 127.0.0.1.")
    if origin is not None and origin.lower().partition("://")[2] != host:
        raise HTTPException(403, "This server does not answer the pages of another Origin.")
