"""The parts of an issue and its comments that the bot reads, as GitHub and Gitea send them."""

import re
from typing import Annotated

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

REPOSITORY = r"[A-Za-z0-9][\w.-]{0,99}/(?!\.\.?$)[\w.-]{1,100}"

# JSON can spell lone surrogates, which nothing later could encode.
Text = Annotated[str, BeforeValidator(lambda text: str(text or "").encode("utf-8", "replace").decode())]


def is_repository(name: str) -> bool:
    return re.fullmatch(REPOSITORY, name, re.ASCII) is not None


class User(BaseModel):
    login: str = ""
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]") or self.login == "gitea-actions"

    def is_named(self, login: str) -> bool:
        return bool(login) and self.login.lower() == login.lower()


class Upload(BaseModel):
    """An attached file as Gitea lists it. The post's text need not link to it."""

    name: str
    browser_download_url: str


class Post(BaseModel):
    body: Text = ""
    user: Annotated[User, BeforeValidator(lambda user: user or {})] = User()
    assets: Annotated[list[Upload], BeforeValidator(lambda assets: assets or [])] = []


class Comment(Post):
    id: int = Field(ge=0, lt=2**63)
    issue_url: Text = ""

    @property
    def issue_number(self) -> int | None:
        match = re.search(r"/issues/(\d{1,15})$", self.issue_url)
        return int(match[1]) if match else None


def _label_names(labels: object) -> list[object]:
    if not isinstance(labels, list | None):
        raise ValueError("labels must be a list")
    return [label.get("name", "") if isinstance(label, dict) else label for label in labels or []]


class Issue(Post):
    number: int = Field(gt=0, lt=2**53)
    title: Text = ""
    state: str = "open"
    locked: bool = Field(False, validation_alias=AliasChoices("locked", "is_locked"))
    labels: Annotated[list[str], BeforeValidator(_label_names)] = []
    pull_request: object = None

    def has_label(self, name: str) -> bool:
        return name.lower() in (label.lower() for label in self.labels)

    def reason_to_skip(self) -> str | None:
        """Returns why the issue gets no answer whatever it says, or None if it may get one."""
        if self.pull_request is not None:
            return "it is a pull request"
        if self.state != "open":
            return "it is closed"
        if self.locked:
            return "it is locked"
        return "a bot opened it" if self.user.is_bot else None
