"""Refuse a request before its body is parsed, and keep rows' values out of the log."""

import hmac
import logging
import re
import traceback
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 16 << 20
PUBLIC = "/", "/page.js", "/page.css", "/health"  # None of these tells anything of the model.
_LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'"
_HEADERS = [
    (b"content-security-policy", f"{_POLICY}; frame-ancestors 'none'; form-action 'none'".encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_TOO_LARGE = 413, f"The body is over {MOST_BYTES:,} bytes. Send fewer rows at a time."


class Guard:
    """Wraps an application."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token and f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        async def whole() -> Message:
            return waiting.pop() if waiting else await receive()

        refusal, body, is_more = self._refusal(scope), bytearray(), True
        while is_more and not refusal:
            message = await receive()
            if message["type"] != "http.request":
                return None
            body += message.get("body", b"")
            is_more, refusal = (
                bool(message.get("more_body")),
                _TOO_LARGE if len(body) > MOST_BYTES else None,
            )
        if not refusal:
            waiting = [{"type": "http.request", "body": bytes(body)}]
            try:
                return await self._app(scope, whole, guarded)
            except Exception as error:  # Its message may quote a row.
                where = "".join(traceback.format_tb(error.__traceback__))
                logging.getLogger("uvicorn.error").error("%s\n%s", type(error).__name__, where)
                refusal = 500, "The request failed. The service's log says where."
        challenge = {"www-authenticate": "Bearer"} if refusal[0] == 401 else None
        return await JSONResponse({"detail": refusal[1]}, refusal[0], challenge)(
            scope, receive, guarded
        )

    def _refusal(self, scope: Scope) -> Any:
        headers = Headers(scope=scope)
        host, is_public = headers.get("host", ""), scope["path"] in PUBLIC
        # Another site can point its own name at loopback, and would then count as the same origin.
        if not self._token and not _LOOPBACK.fullmatch(host):
            return 403, "Without a token, the service answers only as localhost."
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        is_foreign |= headers.get("origin", f"//{host}").partition("//")[2] != host
        if is_foreign and not is_public:
            return 403, "Another site's page may not use this service."
        given = headers.get("authorization", "").encode("latin-1")
        if self._token and not is_public and not hmac.compare_digest(given, self._token):
            return 401, "Send the token, as Authorization: Bearer TOKEN."
        length = headers.get("content-length", "")
        if length.isdecimal() and (len(length) > 18 or int(length) > MOST_BYTES):
            return _TOO_LARGE
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and kind != "application/json":  # A form cannot send that.
            return 415, "Send JSON, with Content-Type: application/json."
        return None
