"""Which web pages may use the server.

A browser lets any page post a form or open a socket to any address, and leaves the refusing to the server.
A page can also point its own name at this machine (DNS rebinding), and then counts as of the same origin.
"""

import ipaddress
from contextlib import suppress

from starlette.datastructures import Headers

from sayso_gateway.errors import ApiError
from sayso_gateway.settings import GatewaySettings

# No stranger can register a name under these, nor one without a dot.
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa", ".lan")


def _name(authority: str) -> str:
    """Of `HOST[:PORT]`."""
    name = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
    return name.lower().rstrip(".")


class OriginPolicy:
    def __init__(self, settings: GatewaySettings) -> None:
        self._origins = {origin.rstrip("/") for origin in settings.cors_origin}
        self._hosts = {_name(host.split("://")[-1].rstrip("/")) for host in settings.allowed_host}
        self._own_name = _name(settings.host)

    def check_origin(self, headers: Headers) -> None:
        """Refuses another site's page."""
        origin = headers.get("origin")
        if origin is None or self._origins & {origin, "*"}:
            return
        authority = origin.partition("://")[2].lower()
        # Behind a proxy that rewrites `Host`, the browser's own word or the operator's must do.
        if authority == headers.get("host", "?").lower() or headers.get("sec-fetch-site") == "same-origin":
            return
        if authority not in self._hosts:
            message = f"A page from {origin[:200]} may not use this server. Allow it with --cors-origin."
            raise ApiError(403, message, code="origin_not_allowed")

    def check_host(self, headers: Headers) -> None:
        """Refuses a name that a stranger may have pointed here."""
        name = _name(headers.get("host", ""))
        if "." not in name or name.endswith(_PRIVATE_DOMAINS) or name == self._own_name:
            return
        if self._hosts & {name, "*"} or headers.get("origin") in self._origins:
            return
        with suppress(ValueError):
            ipaddress.ip_address(name)
            return
        message = f"With no key, this server does not answer to {name[:200]}. Allow it with --allowed-host."
        raise ApiError(403, message, code="host_not_allowed")
