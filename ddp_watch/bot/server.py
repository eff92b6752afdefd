"""Takes webhooks into the inbox, and works through it on another thread."""

import hashlib
import hmac
import socket
import threading
from collections.abc import Callable
from urllib.parse import parse_qs

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from ddp_watch.bot.answering import Bot
from ddp_watch.bot.api import ForgeError
from ddp_watch.bot.events import Errand, EventError, errand_of
from ddp_watch.bot.inbox import Delivery, Inbox
from ddp_watch.store.database import StoreError

# An event holds at most three texts of 65,536 characters.
MOST_BODY_BYTES = 4 << 20
_MOST_CONNECTIONS = 100
_POLL_SECONDS = 5
_GONE = 410


class Receiver:
    def __init__(self, secret: bytes, inbox: Inbox, bot: Bot, tell: Callable[[str], None]) -> None:
        self._secret, self._inbox, self._bot, self._tell = secret, inbox, bot, tell
        self._arrived = threading.Event()

    def serve(self, listener: socket.socket) -> None:
        # The thread may die at any point: its delivery is still due at the next start.
        threading.Thread(target=self._work, daemon=True).start()
        app = Starlette(routes=[Route("/{path:path}", self._receive, methods=["POST"])])
        config = uvicorn.Config(
            app, log_level="warning", limit_concurrency=_MOST_CONNECTIONS, timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])

    async def _receive(self, request: Request) -> PlainTextResponse:
        body = bytearray()
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > MOST_BODY_BYTES:
            return PlainTextResponse("the body is too large", 413)
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BODY_BYTES:
                    return PlainTextResponse("the body is too large", 413)
        except ClientDisconnect:
            return PlainTextResponse("the body is cut off", 400)
        digest = hmac.new(self._secret, body, hashlib.sha256).hexdigest()
        if not hmac.compare_digest(
            request.headers.get("x-hub-signature-256", "").encode(), f"sha256={digest}".encode()
        ):
            return PlainTextResponse("the signature does not match", 401)
        delivery_id = request.headers.get("x-github-delivery", digest)[:100]
        return await run_in_threadpool(
            self._accept, delivery_id, request.headers.get("x-github-event", ""), bytes(body)
        )

    def _accept(self, delivery_id: str, event: str, body: bytes) -> PlainTextResponse:
        if body.startswith(b"payload="):  # A new webhook sends forms, unless it is told otherwise.
            body = parse_qs(body.decode("ascii", "replace")).get("payload", [""])[0].encode()
        try:
            errand = errand_of(event, body)
            if not isinstance(errand, Errand):
                return PlainTextResponse(f"ignored: {errand}")
            self._inbox.accept(delivery_id, errand)
        except EventError as error:
            return PlainTextResponse(str(error), 400)
        except StoreError as error:
            self._tell(error.message)
            return PlainTextResponse("the delivery could not be kept", 503)
        self._arrived.set()
        return PlainTextResponse("accepted", 202)

    def _work(self) -> None:
        while True:
            self._arrived.clear()
            try:
                while delivery := self._inbox.next_due():
                    self._deal_with(delivery)
            except StoreError as error:
                self._tell(error.message)
            self._arrived.wait(_POLL_SECONDS)

    def _deal_with(self, delivery: Delivery) -> None:
        try:
            summary = self._bot.run(delivery.errand).summary
        except Exception as error:  # One issue must not stop the answers to all others.
            summary = error.message if isinstance(error, ForgeError) else repr(error)
            is_gone = isinstance(error, ForgeError) and error.status == _GONE
            (self._inbox.finish if is_gone else self._inbox.postpone)(delivery, summary)
        else:
            self._inbox.finish(delivery, summary)
        self._tell(f"{delivery.errand.repository}#{delivery.errand.number}: {summary}")
