"""Reads from model hubs for a sandbox that has no network. It runs in the first process, and uploads nothing.

``BASE/hub/PATH`` is the Hugging Face Hub's PATH, and ``BASE/url/QUOTED`` is what ``torch.hub`` asks for.
"""

import contextlib
import http.client
import http.server
import os
import shutil
import socket
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

_MOST_REDIRECTS = 10
_SECONDS = 60
_REDIRECTS = (301, 302, 303, 307, 308)
_PASSED_ON = ("accept", "accept-encoding", "authorization", "content-type", "if-none-match", "range", "user-agent")
_NOT_PASSED_BACK = ("connection", "keep-alive", "location", "transfer-encoding")
# The Hub gives these with its redirect to a file's storage.
_OF_THE_FIRST_ANSWER = ("x-repo-commit", "x-linked-etag", "x-linked-size")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


def answer(connection: socket.socket, base: str, refused: dict[str, None]) -> None:
    with connection, contextlib.suppress(OSError, http.client.HTTPException):
        _Handler(connection, base, refused)
        # To close with a body unread would reset the connection, and lose the answer.
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(1 << 16):
            pass


class _Handler(http.server.BaseHTTPRequestHandler):
    def __init__(self, connection: socket.socket, base: str, refused: dict[str, None]) -> None:
        self._base, self._refused = base, refused
        self._hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        super().__init__(connection, ("", 0), None)  # type: ignore[arg-type]

    def log_message(self, *args: Any) -> None:
        pass

    def _relay(self) -> None:
        kind, _, rest = self.path.removeprefix(f"{urlsplit(self._base).path}/").partition("/")
        url = {"hub": f"{self._hub}/{rest}", "url": unquote(rest)}.get(kind, "")
        # This one query has its list of files in a body.
        is_a_query = (
            self.command == "POST" and kind == "hub" and rest.split("/")[:1] == ["api"] and "/paths-info/" in rest
        )
        if not url.startswith(("http://", "https://")):
            self.send_error(http.HTTPStatus.NOT_FOUND)
        elif self.command in ("GET", "HEAD") or is_a_query:
            self._fetch(url, self.rfile.read(int(self.headers.get("Content-Length", 0))) if is_a_query else None)
        else:
            self._refused[f"{urlsplit(url).hostname} (an upload)"] = None
            self.send_response(http.HTTPStatus.FORBIDDEN)
            self.send_header("Content-Length", "0")
            self.send_header("X-Error-Message", "Keel's dry run only reads from the Hub, unless it has --network")
            self.end_headers()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _relay

    def _fetch(self, url: str, body: bytes | None) -> None:
        headers = {name.lower(): value for name, value in self.headers.items() if name.lower() in _PASSED_ON}
        carried: dict[str, str] = {}
        for _ in range(_MOST_REDIRECTS):
            try:
                request = urllib.request.Request(url, body, headers, method=self.command)
                response = urllib.request.build_opener(_NoRedirects).open(request, timeout=_SECONDS)
            except urllib.error.HTTPError as error:
                response = error
            except OSError:
                return  # A connection that breaks is what tells a client to use its cache.
            with response:
                carried |= {name: response.headers[name] for name in _OF_THE_FIRST_ANSWER if name in response.headers}
                if response.status not in _REDIRECTS:
                    self._pass_back(response, carried)
                    return
                previous, url = url, urljoin(url, response.headers["Location"])
            if urlsplit(url).netloc != urlsplit(previous).netloc:
                headers.pop("authorization", None)
        self.send_error(http.HTTPStatus.LOOP_DETECTED)

    def _pass_back(self, response: Any, carried: dict[str, str]) -> None:
        self.send_response_only(response.status, response.reason)
        for name, value in ({name.lower(): value for name, value in response.headers.items()} | carried).items():
            if name not in _NOT_PASSED_BACK:
                self.send_header(name, value.replace(self._hub, f"{self._base}/hub") if name == "link" else value)
        self.end_headers()
        shutil.copyfileobj(response, self.wfile, 1 << 20)
