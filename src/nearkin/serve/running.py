"""Open a model, and a socket to serve it on."""

import ipaddress
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

import nearkin
from nearkin.errors import InputError
from nearkin.serve.app import app_for

_SHORTEST_TOKEN = 16


def listening(
    path: Path, host: str, port: int, writable: bool, token: str | None
) -> tuple[str, Callable[[], None]]:
    """Give the address, and a function that serves there until it is interrupted."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host!r}: {error}.") from error
    if not ipaddress.ip_address(address[0]).is_loopback and len(token or "") < _SHORTEST_TOKEN:
        raise InputError(
            f"Other machines can reach {host}, so it needs a token of at least {_SHORTEST_TOKEN} "
            "characters. Set NEARKIN_TOKEN, or give --token."
        )
    app = app_for(nearkin.open(path), writable=writable, token=token)
    try:
        listener = socket.create_server(address[:2], family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Set --port.") from error
    # Connections inherit this. Without it, a reply's body waits for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    name, port = listener.getsockname()[:2]
    options = uvicorn.Config(
        app, access_log=False, log_level="warning", server_header=False, ws="none"
    )
    shown = f"[{name}]" if ":" in name else name
    return f"http://{shown}:{port}", lambda: uvicorn.Server(options).run([listener])
