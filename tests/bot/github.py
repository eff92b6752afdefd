"""A stand-in for GitHub on loopback, since the real one cannot run here. Each exchange is checked against OpenAPI."""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jwt
from bot import openapi

from ddp_watch.bot.answering import Bot, Policy
from ddp_watch.bot.api import Api, Clock, Credentials
from ddp_watch.bot.comment import Project
from ddp_watch.bot.issue_tracker import IssueTracker

REPO = "acme/voice"
TOKEN = "ghs_" + "t" * 36
ACTIONS = "github-actions[bot]"


@dataclass
class Fault:
    """Answers the next request that matches. Status 0 hangs up; with `after`, the request takes effect first."""

    request: str
    status: int
    headers: dict = field(default_factory=dict)
    message: str = "refused"
    after: bool = False


def account(login):
    return openapi.example("issue").get("user", {}) | {"login": login, "type": "Bot" if "[" in login else "User"}


def label(name):
    return {"id": 1, "node_id": "L", "url": "https://example.org/", "name": name} | {
        "color": "ffffff", "default": False, "description": None, "archived_at": None, "archived_by": account("keeper"),
    }  # fmt: skip


class GitHub(ThreadingHTTPServer):
    """`login` is whose token it is. Its time passes only by sleeping, so that a test can wait for a rate limit."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": TOKEN, "GITHUB_REPOSITORY": REPO}
        self.issues, self.comments, self.files = {}, {}, {}
        self.requests, self.faults, self.violations = [], [], []
        self.login, self.private, self.time, self.last_id = ACTIONS, False, 1_000_000, 0
        self.app_key, self.tokens = None, {TOKEN: float("inf")}
        self.responding = threading.Event()
        self.responding.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.responding.set()
        self.shutdown()
        self.server_close()

    def api(self, credentials, max_wait=4000):
        def sleep(seconds):
            self.time += seconds

        return Api(self.url, credentials, max_wait, print, Clock(lambda: self.time, sleep))

    def bot(self, max_wait=4000, login=None, credentials=None, **policy):
        tracker = IssueTracker(self.api(credentials or Credentials(TOKEN), max_wait), login)
        return Bot(tracker, Policy(**{"project": Project("no-ddp-watch"), **policy}))

    def open(self, body, title="It does not train", by="grace", **fields):
        number = len(self.issues) + 1
        plain = {key: value for key, value in openapi.example("issue").items() if key != "pull_request"}
        own = {"number": number, "title": title, "body": body, "user": account(by), "state": "open", "locked": False}
        self.issues[number], self.comments[number] = plain | own | {"labels": []} | fields, []
        return number

    def comment(self, number, body, by="grace"):
        self.last_id += 1
        made = openapi.example("issue-comment") | {"id": self.last_id, "body": body, "user": account(by)}
        made["issue_url"] = f"{self.url}/repos/{REPO}/issues/{number}"
        self.comments[number].append(made)
        return made

    def event(self, number, action="opened", **more):
        return {"action": action, "issue": self.issues[number], "repository": {"full_name": REPO}, **more}

    def answers(self, number=1):
        return [one["body"] for one in self.comments[number] if one["user"]["login"] == self.login]

    def labels(self, number=1):
        return [one["name"] for one in self.issues[number]["labels"]]

    def writes(self):
        return [request["line"] for request in self.requests if not request["line"].startswith("GET")]

    def route_for_app(self, path, body, signed):
        """Checks the app's signature as GitHub's manual describes it."""
        try:
            claims = jwt.decode(signed, self.app_key, ["RS256"], {"verify_exp": False, "verify_iat": False}, issuer="7")
        except jwt.PyJWTError:
            return 401, {"message": "A JSON web token could not be decoded"}, {}
        if not claims["iat"] <= self.time < claims["exp"] <= self.time + 600:
            return 401, {"message": "The claims' times are wrong"}, {}
        if path == "/app":
            return 200, openapi.example("integration") | {"slug": self.login.removesuffix("[bot]")}, {}
        if path == f"/repos/{REPO}/installation":
            # The description wants an account that is both a user and an enterprise.
            times = dict.fromkeys(["created_at", "updated_at"], "2026-03-01T00:00:00Z")
            owner = account("acme") | {"name": "Acme", "slug": "acme", **times}
            return 200, openapi.example("installation") | {"id": 5, "account": owner}, {}
        if path != "/app/installations/5/access_tokens":
            return 404, {"message": "Not Found"}, {}
        assert body == {"repositories": ["voice"], "permissions": {"issues": "write"}}
        token = f"ghs_{len(self.requests)}"
        self.tokens[token] = self.time + 3600
        return 201, {"token": token, "expires_at": time.strftime("%FT%TZ", time.gmtime(self.tokens[token]))}, {}

    def route(self, method, path, query, body):
        if path == "/user":
            if self.login.endswith("[bot]"):
                return 403, {"message": "Resource not accessible by integration"}, {}
            user = openapi.example("private-user-response-with-public-and-private-profile-information")
            return 200, user | {"login": self.login, "user_view_type": "private"}, {}
        if path == f"/repos/{REPO}":
            return 200, openapi.example("full-repository") | {"private": self.private, "has_discussions": False}, {}
        if path == f"/repos/{REPO}/issues":
            return self._page([one for one in self.issues.values() if one["state"] == query["state"]], path, query)
        if path == f"/repos/{REPO}/issues/comments":
            comments = sorted((one for listed in self.comments.values() for one in listed), key=lambda one: one["id"])
            return self._page(comments[::-1] if query.get("direction") == "desc" else comments, path, query)
        if match := re.fullmatch(rf"/repos/{REPO}/issues/comments/(\d+)", path):
            return self._change_comment(method, int(match[1]), body)
        match = re.fullmatch(rf"/repos/{REPO}/issues/(\d+)(?:/(comments|labels)(?:/(.+))?)?", path)
        if not match or (number := int(match[1])) not in self.issues:
            return 404, {"message": "Not Found"}, {}
        if match[2] == "comments":
            if method == "GET":
                return self._page(self.comments[number], path, query)
            return 201, self.comment(number, body["body"], self.login), {}
        if match[2] == "labels":
            names = [name for name in self.labels(number) if name != unquote(match[3] or "")]
            self.issues[number]["labels"] = list(map(label, names + (body or {}).get("labels", [])))
            return 200, self.issues[number]["labels"], {}
        return 200, self.issues[number], {}

    def _change_comment(self, method, comment_id, body):
        for comments in self.comments.values():
            for comment in (one for one in comments if one["id"] == comment_id):
                if method == "DELETE":
                    comments.remove(comment)
                    return 204, None, {}
                comment["body"] = body["body"]
                return 200, comment, {}
        return 404, {"message": "Not Found"}, {}

    def _page(self, items, path, query):
        size, page = min(100, int(query.get("per_page", 30))), int(query.get("page", 1))
        following = (
            f"{self.url}{path.replace(f'repos/{REPO}', 'repositories/7')}?{urlencode(query | {'page': page + 1})}"
        )
        link = {"Link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        return 200, items[(page - 1) * size : page * size], link


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        github, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        line, token = f"{self.command} {url.path}", self.headers.get("Authorization")
        github.requests.append({"line": line, "token": token, "time": github.time})
        github.responding.wait()
        if url.path in github.files:
            file = github.files[url.path]
            return self._reply(*(file(token) if callable(file) else (200, file, {})))
        path, query = url.path.replace("repositories/7", f"repos/{REPO}"), dict(parse_qsl(url.query))
        fault = next((fault for fault in github.faults if re.fullmatch(fault.request, line)), None)
        status, reply, headers = 401, {"message": "Bad credentials"}, {}
        secret = (token or "").removeprefix("Bearer ")
        if github.app_key and re.match(r"/app\b|.*/installation$", path):
            status, reply, headers = github.route_for_app(path, body, secret)
        elif github.time < github.tokens.get(secret, 0) and (not fault or fault.after):
            status, reply, headers = github.route(self.command, path, query, body)
        if fault:
            github.faults.remove(fault)
            headers = headers | fault.headers
            if fault.status != status:
                status, reply = fault.status, {"message": fault.message}
        if openapi.FILE.exists() and status:
            github.violations += openapi.violations(self.command, path, query, body, status, reply)
        return self._reply(status, b"" if reply is None else json.dumps(reply).encode(), headers) if status else None

    do_POST = do_PATCH = do_DELETE = do_GET

    def _reply(self, status, content, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        try:
            self.end_headers()
            self.wfile.write(content)
        except OSError:
            pass  # The bot hangs up on a file that is too large.
