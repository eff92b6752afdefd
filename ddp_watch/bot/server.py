"""The webhook server. It queues each delivery in the inbox, and handles the queue on another thread."""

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
from ddp_watch.bot.api import IssueTrackerError
from ddp_watch.bot.events import EventError, IssueTask, task_of
from ddp_watch.bot.inbox import Delivery, Inbox
from ddp_watch.store.database import StoreError

# An event holds at most three texts of 65,536 characters.
MAX_BODY_BYTES = 4 << 20
_MAX_CONNECTIONS = 100
_POLL_SECONDS = 5
_GONE = 410


class Receiver:
    """Receives signed webhooks, and has the bot answer them."""

    def __init__(self, secret: bytes, inbox: Inbox, bot: Bot, warn: Callable[[str], None]) -> None:
        self._secret, self._inbox, self._bot, self._warn = secret, inbox, bot, warn
        self._arrived = threading.Event()

    def serve(self, listener: socket.socket) -> None:
        # The thread may die at any point: its delivery is still due at the next start.
        threading.Thread(target=self._work, daemon=True).start()
        app = Starlette(routes=[Route("/{path:path}", self._receive, methods=["POST"])])
        config = uvicorn.Config(
            app, log_level="warning", limit_concurrency=_MAX_CONNECTIONS, timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])

    async def _receive(self, request: Request) -> PlainTextResponse:
        body = bytearray()
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > MAX_BODY_BYTES:
            return PlainTextResponse("the body is too large", 413)
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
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
            task = task_of(event, body)
            if not isinstance(task, IssueTask):
                return PlainTextResponse(f"ignored: {task}")
            self._inbox.accept(delivery_id, task)
        except EventError as error:
            return PlainTextResponse(str(error), 400)
        except StoreError as error:
            self._warn(error.message)
            return PlainTextResponse("the delivery could not be kept", 503)
        self._arrived.set()
        return PlainTextResponse("accepted", 202)

    def handle_due(self) -> None:
        """Handles every delivery that is due. One that fails is postponed, and does not hold up the others."""
        try:
            while delivery := self._inbox.next_due():
                self._handle(delivery)
        except StoreError as error:
            self._warn(error.message)

    def _work(self) -> None:
        while True:
            self._arrived.clear()
            self.handle_due()
            self._arrived.wait(_POLL_SECONDS)

    def _handle(self, delivery: Delivery) -> None:
        try:
            summary = self._bot.run(delivery.task).summary
        except Exception as error:  # One issue must not stop the answers to all others.
            summary = error.message if isinstance(error, IssueTrackerError) else repr(error)
            if isinstance(error, IssueTrackerError) and error.status == _GONE:
                self._inbox.finish(delivery, summary)
            else:
                self._inbox.postpone(delivery, summary)
        else:
            self._inbox.finish(delivery, summary)
        self._warn(f"{delivery.task.repository}#{delivery.task.number}: {summary}")
