"""Finds and downloads the logs attached to a post, from the issue tracker itself only."""

import re
import time
from collections.abc import Callable
from urllib.parse import unquote

import httpx

from ddp_watch.bot.api import USER_AGENT, Api, same_origin, ssl_context
from ddp_watch.bot.models import Post

MAX_BYTES = 25 << 20
_DOWNLOAD_TIMEOUT = 20
_MAX_REDIRECTS = 3
_LINK = re.compile(
    r"\[(?P<name>[^\[\]\n]{0,200})\]\((?P<target>[^\s()]{1,1000})\)|(?P<bare>https?://[^\s<>()\"']{1,1000})"
)
_SEGMENT = r"(?!\.\.?/)[\w.-]+"
_PATH = re.compile(
    rf"/(?:user-attachments|{_SEGMENT}/{_SEGMENT})/files/\d+/(?P<file>\w[^/\\]*)"
    rf"|(?:/{_SEGMENT}){{0,3}}/attachments/[0-9a-f-]{{36}}"
)
_NOT_A_LOG = re.compile(
    r"(?i)\.(?:png|jpe?g|gif|svg|webp|mp[34]|mov|webm|wav|pdf|docx?|pptx?|xlsx?|py|ipynb|sh|cu|cpp|md|patch|diff|ya?ml)$"
)


class UnavailableError(Exception):
    """A download failed in a way that a later try may not."""


def is_log_name(name: str) -> bool:
    return not _NOT_A_LOG.search(name)


class Attachments:
    """Reads the files that are attached on one issue tracker."""

    def __init__(self, api: Api) -> None:
        self._authorization = api.authorization
        is_github = api.url.host == "api.github.com" or re.fullmatch(r"api\.[\w-]+\.ghe\.com", api.url.host)
        self._site = api.url.copy_with(host=api.url.host.removeprefix("api.")) if is_github else api.url
        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity"}
        self._client = httpx.Client(headers=headers, timeout=10, verify=ssl_context())

    def linked_in(self, post: Post, text: str) -> dict[httpx.URL, str]:
        """Returns the address and name of each attached file that may be a log."""
        links = [(link["target"] or link["bare"], link["name"] or "") for link in _LINK.finditer(text)]
        found = {}
        for target, name in links + [(upload.browser_download_url, upload.name) for upload in post.assets]:
            if not re.search("files|attachments", unquote(target)):  # Far cheaper than parsing every link.
                continue
            try:
                url = self._site.join("/").join(target)
                is_on_tracker = same_origin(url, self._site)  # A host is decoded only now, which can fail.
            except (httpx.InvalidURL, ValueError):
                continue
            path = _PATH.fullmatch(url.path)
            if path and is_on_tracker and not url.query and not url.userinfo:
                found[url] = unquote(path["file"] or name)
        return {url: name for url, name in found.items() if is_log_name(name)}

    def download(self, url: httpx.URL, is_private: Callable[[], bool]) -> bytes | None:
        """Returns the file, or None if it is gone or too large. The first part of a log alone could mislead."""
        try:
            content = self._fetch(url, {})
            # In a public repository, the token could only open a file that its readers must not see.
            if content is None and self._authorization() and is_private():
                content = self._fetch(url, self._authorization())
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise UnavailableError(str(error)) from None
        return content

    def _fetch(self, url: httpx.URL, headers: dict[str, str]) -> bytes | None:
        deadline = time.monotonic() + _DOWNLOAD_TIMEOUT
        for _ in range(_MAX_REDIRECTS + 1):
            with self._client.stream("GET", url, headers=headers) as response:
                if response.is_server_error or response.status_code == 429:
                    response.raise_for_status()
                if not response.has_redirect_location:
                    is_page = "text/html" in response.headers.get("content-type", "")  # Such as one to sign in on.
                    return _read_limited(response, deadline) if response.is_success and not is_page else None
            # The issue tracker may send us to its storage, which gets no token and may send us nowhere else.
            following = url.join(response.headers["location"])
            if not same_origin(url, self._site) or following.scheme not in ("https", self._site.scheme):
                return None
            url, headers = following, {}
        return None


def _read_limited(response: httpx.Response, deadline: float) -> bytes | None:
    content = bytearray()
    for chunk in response.iter_raw():  # Not decompressed, because the limit must hold for what is in memory.
        content += chunk
        if len(content) > MAX_BYTES:
            return None
        if time.monotonic() > deadline:
            raise UnavailableError("the download is too slow")
    return bytes(content)
