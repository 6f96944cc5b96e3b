"""The names under which browsers may open the page, as Bokeh compares them with a request's Origin."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from sim.support.errors import InputError

LOOPBACK = "127.0.0.1"
_DEFAULT_PORTS = {"http": 80, "https": 443}


def url_host(address: str) -> str:
    """As a browser spells it. No address at all means every interface."""
    with contextlib.suppress(ValueError):
        return f"[{ipaddress.IPv6Address(address)}]"
    return address.encode("idna").decode().lower() or "localhost"


def allowed_origins(address: str, port: int, further: Iterable[str]) -> list[str]:
    own = (f"{host}:{port}" for host in ("localhost", LOOPBACK, "[::1]", url_host(address)))
    return [*own, *(origin for text in further for origin in _origins(text, port))]


def _origins(text: str, served_port: int) -> list[str]:
    """A name without a port may be used with ours, or behind a proxy with none."""
    if text == "*":
        return [text]
    try:
        host, port = _host_and_port(text)
    except ValueError:
        raise InputError(f"--allow-origin takes HOST, HOST:PORT or a URL, not {text[:60]!r}") from None
    if port not in (None, *_DEFAULT_PORTS.values()):
        return [f"{host}:{port}"]
    # A browser leaves out its scheme's own port. Bokeh then assumes 80, unless the host has a colon.
    return [host if ":" in host else f"{host}:80", f"{host}:{port or served_port}"]


def _host_and_port(text: str) -> tuple[str, int | None]:
    url = urlsplit(text if "://" in text else f"http://{url_host(text) if _is_ipv6(text) else text}")
    if url.scheme not in _DEFAULT_PORTS or not re.fullmatch(r"[\w*.:-]+", url.hostname or ""):
        raise ValueError
    return url_host(url.hostname or ""), url.port


def _is_ipv6(text: str) -> bool:
    return text.count(":") > 1 and not text.startswith("[")
