"""A code host on loopback: private Git repositories over HTTP, and the comments of one merge request."""

import base64
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.builder import dense
from support.repository import commit_all, git

JOB_TOKEN, PUSH_TOKEN = "job-token-5be1", "push-token-77c0"
NAME = "team/app"


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self._body()
        path, _, query = self.path.partition("?")
        (self._api if path.startswith("/api/") else self._git)(path, query, body)

    do_GET = do_POST = do_PATCH = do_PUT = answer

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        return body

    def _git(self, path, query, body):
        logins = [base64.b64decode(it.split()[1]).decode() for it in self.headers.get_all("Authorization", [])]
        token = logins[0].partition(":")[2] if len(logins) == 1 else None
        if token not in (JOB_TOKEN, PUSH_TOKEN):
            return self._reply(401, b"", {"WWW-Authenticate": 'Basic realm="git"'})
        if "git-receive-pack" in self.path and token != PUSH_TOKEN:
            return self._reply(403, b"", {})
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
        }
        reply = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        head, _, content = reply.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self._reply(int(headers.pop("Status", "200")[:3]), content, headers)

    def _api(self, path, query, body):
        """Only what one comment needs, in both platforms' words."""
        if self.headers["Authorization"] != f"Bearer {JOB_TOKEN}":
            return self._reply(401, b"{}", {})
        bot, comments = {"login": "bot", "username": "bot"}, self.server.comments
        if self.command == "POST":
            comments.append(json.loads(body)["body"])
        elif self.command != "GET":
            comments[int(path.rpartition("/")[2])] = json.loads(body)["body"]
        listed = [{"id": n, "body": text, "user": bot, "author": bot} for n, text in enumerate(comments)]
        return self._reply(200, json.dumps(bot if path.endswith("/user") else listed).encode(), {})

    def _reply(self, status, content, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class Hosting(ThreadingHTTPServer):
    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.comments = root, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repository = root / f"{NAME}.git"
        git("init", "--bare", self.repository)
        git("config", "uploadpack.allowAnySHA1InWant", "true", cwd=self.repository)

    def tip(self, ref):
        return git("rev-parse", ref, cwd=self.repository).stdout.strip()

    def publish(self, folder, branch):
        """Commit everything in a developer's clone, and push it."""
        commit_all(folder)
        git("push", self.repository.as_uri(), f"HEAD:refs/heads/{branch}", cwd=folder)

    def open_request(self, branch):
        """The trial merge of a branch, where GitHub keeps it."""
        tree = git("merge-tree", "--write-tree", "main", branch, cwd=self.repository).stdout.strip()
        merge = git("commit-tree", "-p", "main", "-p", branch, "-m", "Merge", tree, cwd=self.repository).stdout.strip()
        git("update-ref", "refs/pull/1/merge", merge, cwd=self.repository)

    def check_out(self, ref, folder):
        """As a runner does: one commit deep, detached, and with no credentials left behind."""
        git("init", folder)
        git("fetch", "--depth=1", self.repository.as_uri(), ref, cwd=folder)
        git("checkout", "--detach", "FETCH_HEAD", cwd=folder)
        git("remote", "add", "origin", f"{self.url}/{NAME}.git", cwd=folder)
        return folder

    def github_event(self, branch=None, source=NAME):
        event = {"repository": {"full_name": NAME, "default_branch": "main"}}
        if branch:
            head = {"ref": branch, "sha": self.tip(branch), "repo": {"full_name": source}}
            event["pull_request"] = {"number": 1, "head": head, "base": {"ref": "main", "sha": self.tip("main")}}
        return event

    def github_variables(self, ref):
        return {
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_API_URL": f"{self.url}/api",  # an Enterprise Server's ends in /v3
            "GITHUB_GRAPHQL_URL": f"{self.url}/api/graphql",
            "GITHUB_REPOSITORY": NAME,
            "GITHUB_REF": ref,
        }

    def gitlab_variables(self, branch, source_project="7"):
        variables = {
            "GITLAB_CI": "true",
            "CI_SERVER_URL": self.url,
            "CI_API_V4_URL": f"{self.url}/api/v4",
            "CI_PROJECT_URL": f"{self.url}/{NAME}",
            "CI_DEFAULT_BRANCH": "main",
        }
        if branch == "main":
            return {**variables, "CI_PIPELINE_SOURCE": "push", "CI_COMMIT_BRANCH": branch}
        base = git("merge-base", "main", branch, cwd=self.repository).stdout.strip()
        return {
            **variables,
            "CI_PIPELINE_SOURCE": "merge_request_event",
            "CI_MERGE_REQUEST_IID": "1",
            "CI_MERGE_REQUEST_PROJECT_ID": "7",
            "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": source_project,
            "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": branch,
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
        }


@contextmanager
def hosting(root):
    with Hosting(root) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def sample_models(folder):
    """A new repository with two models."""
    git("init", cwd=folder)
    for seed, name in enumerate("ab"):
        dense("int8", seed=seed).save(folder / f"models/{name}.tflite")
