"""The comments of a GitHub pull request or a GitLab merge request, behind one `Thread`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import sleep, time
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.core.version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from requests import PreparedRequest, Response

T = TypeVar("T")

TIMEOUT_SECONDS = 30
_PATIENCE_SECONDS = 300
_UNSTATED_WAIT_SECONDS = 60
_RETRY_SECONDS = (2, 10)
_MOST_WAITS = 4
_MOST_PAGES = 200
_MOST_QUOTED = 200

TOKEN_VARIABLE = "TFLITE_GATE_TOKEN"


class Forbidden(Exception):
    """The token is valid, but lacks a permission."""


class _Unavailable(Exception):
    """The server or the way to it failed, and may not the next time."""


def retried(attempt: Callable[[], T]) -> T:
    waits = iter(_RETRY_SECONDS)
    while True:
        try:
            return attempt()
        except _Unavailable as failure:
            if (seconds := next(waits, None)) is None:
                raise GateError(f"{failure}; gave up after {len(_RETRY_SECONDS) + 1} tries") from None
            sleep(seconds)


class ForgeClient:
    def __init__(self, token: str, headers: Mapping[str, str]) -> None:
        try:
            import requests
        except ImportError:
            raise needs_extra("commenting on a merge request", "ci") from None
        self._token = token.strip()
        # The HTTP library's own complaint would quote the token.
        if not (self._token.isascii() and self._token.isprintable() and len(self._token.split()) == 1):
            raise GateError("the token is blank, or holds a space, a line break or a character that no token has")
        self._session = requests.Session()
        self._session.headers.update({"User-Agent": f"tflite-gate/{__version__}", **headers})
        self._session.auth = self._authorize  # as a plain header, it would give way to ~/.netrc
        self._waited = 0.0

    def call(self, method: str, url: str, body: Any = None) -> Any:
        return self._json(self._request(method, url, json=body))

    def field(self, url: str, key: str) -> str:
        reply = self.call("GET", url)
        if not isinstance(reply, dict) or not isinstance(value := reply.get(key), str):
            raise GateError(f"the reply to GET {self._shown(url)} has no '{key}'")
        return value

    def items(self, url: str, **query: str) -> Iterator[Any]:
        """Pages are asked for by number: the next link may name another host, which must not get the token."""
        for page in range(1, _MOST_PAGES + 1):
            response = self._request("GET", url, params={**query, "per_page": 100, "page": page})
            if not isinstance(items := self._json(response), list):
                raise GateError(f"the reply to GET {self._shown(url)} is not a list")
            yield from items
            if "next" not in response.links and not response.headers.get("X-Next-Page"):
                return
        raise GateError(f"GET {self._shown(url)} has more than {_MOST_PAGES} pages")

    def _authorize(self, request: PreparedRequest) -> PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(self, method: str, url: str, **content: Any) -> Response:
        what = f"{method} {self._shown(url)}"
        for waits in range(_MOST_WAITS + 1):
            response = self._send(what, method, url, content)
            seconds = _seconds_to_wait(response, waits)
            if seconds is None:
                return self._accepted(what, response)
            self._waited += seconds
            if self._waited > _PATIENCE_SECONDS or waits == _MOST_WAITS:
                break
            sleep(seconds)
        raise GateError(f"{what} is over the API's rate limit; run the job again in {seconds:,.0f} s")

    def _send(self, what: str, method: str, url: str, content: dict[str, Any]) -> Response:
        import requests

        try:
            return self._session.request(method, url, timeout=TIMEOUT_SECONDS, allow_redirects=False, **content)
        except requests.exceptions.SSLError:
            raise GateError(f"{what}: TLS failed; for a private authority, set REQUESTS_CA_BUNDLE") from None
        except ValueError:
            raise GateError(f"{what}: this is not the address of an API") from None
        except OSError as error:
            raise _Unavailable(f"{what} got no reply ({type(error).__name__})") from None

    def _accepted(self, what: str, response: Response) -> Response:
        status = response.status_code
        if 200 <= status < 300:
            return response
        reason = f"HTTP {status} {self._complaint(response)}".strip()
        if status == 403:
            raise Forbidden(reason)
        if status >= 500:
            raise _Unavailable(f"{what} failed: {reason}")
        hint = {401: "; the token is wrong or has expired", 404: "; can the token see this project?"}.get(status, "")
        raise GateError(f"{what} failed: {reason}{hint}")

    def _json(self, response: Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise GateError(f"the reply from {self._shown(response.url)} is not JSON") from None

    def _complaint(self, response: Response) -> str:
        try:
            reply = response.json()
            words = str(reply.get("message") or reply.get("error") or "")
        except (ValueError, AttributeError):
            return ""
        return words.replace(self._token, "***")[:_MOST_QUOTED]

    def _shown(self, url: str) -> str:
        return re.sub(r"(?<=//)[^/]*@|\?.*", "", url).replace(self._token, "***")


def _seconds_to_wait(response: Response, waits: int) -> float | None:
    """None unless the reply is a rate limit's. GitHub's may be a 403, and may not say how long."""
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if (after := headers.get("Retry-After", "")).isdecimal():
        return max(float(after), 1)
    for prefix in ("X-RateLimit", "RateLimit"):
        if headers.get(f"{prefix}-Remaining") == "0" and (reset := headers.get(f"{prefix}-Reset", "")).isdecimal():
            return max(float(reset) - time(), 0) + 1
    if response.status_code == 429 or "rate limit" in response.text.lower():
        return float(_UNSTATED_WAIT_SECONDS << waits)
    return None


class NowhereToPost(Exception):
    """The job has no merge request, or may not comment on it, as in a fork. This does not fail the job."""


@dataclass(frozen=True)
class Comment:
    id: int
    author: str | None
    body: str

    @classmethod
    def of(cls, reply: Any, author_key: str, name_key: str) -> Comment:
        """A deleted account's comment has no author."""
        try:
            return cls(int(reply["id"]), (reply.get(author_key) or {}).get(name_key), str(reply.get("body") or ""))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise GateError("the API's reply is not a list of comments") from None


class Thread(Protocol):
    """`needs` says what a token must have to write here, and `footer` which run the comment is of."""

    name: str
    needs: str
    footer: str
    most_bytes: int

    def own_author(self) -> str: ...

    def comments(self) -> Iterator[Comment]: ...

    def create(self, body: str) -> None: ...

    def update(self, comment: Comment, body: str) -> None: ...


def variable(environment: Mapping[str, str], name: str) -> str:
    if not (value := environment.get(name)):
        raise GateError(f"{name} is not set; the CI sets it, so pass it on to the container or shell that runs this")
    return value


def footer(commit: str | None, run_url: str | None) -> str:
    """Tells a reader whether the comment is of the latest push."""
    parts = (
        f"Commit {commit[:8]}" if commit and commit.isalnum() else None,
        f"[the run and its artifacts]({quote(run_url, safe=':/%')})" if run_url else None,
    )
    return f"<sub>{' · '.join(filter(None, parts))}</sub>" if any(parts) else ""


_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


def find_on_github(environment: Mapping[str, str]) -> Thread | None:
    if not environment.get("GITHUB_ACTIONS"):
        return None
    number, commit = _pull_request(environment)
    if number is None:
        raise NowhereToPost("this run is not of a pull request")
    if not (token := environment.get(TOKEN_VARIABLE) or environment.get("GITHUB_TOKEN")):
        raise NowhereToPost(f"neither {TOKEN_VARIABLE} nor GITHUB_TOKEN is set")
    repository = variable(environment, "GITHUB_REPOSITORY")
    server, run = environment.get("GITHUB_SERVER_URL"), environment.get("GITHUB_RUN_ID")
    run_url = f"{server}/{repository}/actions/runs/{run}" if server and run else None
    return _PullRequest(variable(environment, "GITHUB_API_URL"), token, repository, number, footer(commit, run_url))


def _pull_request(environment: Mapping[str, str]) -> tuple[int | None, str | None]:
    """Its number and head. GITHUB_SHA would be a merge commit that nobody has seen."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        event = json.loads(Path(environment["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]
        return int(event["number"]), event.get("head", {}).get("sha")
    match = re.fullmatch(r"refs/pull/(\d+)/\w+", environment.get("GITHUB_REF", ""))
    return int(match[1]) if match else None, None


class _PullRequest:
    needs = "a fork's token is read-only, and any other needs `pull-requests: write`"
    most_bytes = 65_536

    def __init__(self, api: str, token: str, repository: str, number: int, footer: str) -> None:
        self.name = f"pull request {number}"
        self.footer = footer
        self._client = ForgeClient(token, _HEADERS)
        self._api = api.rstrip("/")
        self._issues = f"{self._api}/repos/{quote(repository)}/issues"
        self._comments = f"{self._issues}/{number}/comments"

    def own_author(self) -> str:
        try:
            return self._client.field(f"{self._api}/user", "login")
        except Forbidden:
            return self._app_author()

    def _app_author(self) -> str:
        """A workflow's token and an app's are no user's. Only GraphQL tells whose they are."""
        url = f"{self._api.removesuffix('/v3')}/graphql"
        with suppress(Forbidden, GateError, KeyError, TypeError):
            reply: Any = self._client.call("POST", url, {"query": "{ viewer { login } }"})
            return f"{str(reply['data']['viewer']['login']).removesuffix('[bot]')}[bot]"
        return "github-actions[bot]"

    def comments(self) -> Iterator[Comment]:
        return (Comment.of(item, "user", "login") for item in self._client.items(self._comments))

    def create(self, body: str) -> None:
        self._client.call("POST", self._comments, {"body": body})

    def update(self, comment: Comment, body: str) -> None:
        self._client.call("PATCH", f"{self._issues}/comments/{comment.id}", {"body": body})


def find_on_gitlab(environment: Mapping[str, str]) -> Thread | None:
    if not environment.get("GITLAB_CI"):
        return None
    if not (number := environment.get("CI_MERGE_REQUEST_IID")):
        raise NowhereToPost("this pipeline is not of a merge request")
    # GITHUB_TOKEN is another service's secret, and must not be sent here.
    if not (token := environment.get(TOKEN_VARIABLE)):
        raise NowhereToPost(f"{TOKEN_VARIABLE} is not set, and a job's own token cannot post notes")
    # A fork's pipeline runs in the fork, but its merge request belongs to the target.
    project = environment.get("CI_MERGE_REQUEST_PROJECT_ID") or variable(environment, "CI_PROJECT_ID")
    commit = environment.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or environment.get("CI_COMMIT_SHA")
    api = variable(environment, "CI_API_V4_URL")
    return _MergeRequest(api, token, project, number, footer(commit, environment.get("CI_PIPELINE_URL")))


class _MergeRequest:
    needs = "it needs the `api` scope and the Reporter role"
    most_bytes = 1_000_000

    def __init__(self, api: str, token: str, project: str, number: str, footer: str) -> None:
        self.name = f"merge request {number}"
        self.footer = footer
        self._client = ForgeClient(token, {})
        self._api = api.rstrip("/")
        self._notes = f"{self._api}/projects/{quote(project, safe='')}/merge_requests/{quote(number, safe='')}/notes"

    def own_author(self) -> str:
        return self._client.field(f"{self._api}/user", "username")

    def comments(self) -> Iterator[Comment]:
        # Oldest first, so that a note written meanwhile does not shift the pages.
        return (Comment.of(item, "author", "username") for item in self._client.items(self._notes, sort="asc"))

    def create(self, body: str) -> None:
        self._client.call("POST", self._notes, {"body": body})

    def update(self, comment: Comment, body: str) -> None:
        self._client.call("PUT", f"{self._notes}/{comment.id}", {"body": body})


FORGES = (find_on_github, find_on_gitlab)
