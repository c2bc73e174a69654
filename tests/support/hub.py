"""A stand-in for the Hugging Face hub, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

NEWEST = "f" * 40


class Hub:
    """`revisions` has each commit's files, by path, and every repository has those."""

    def __init__(self, files):
        self.revisions = {NEWEST: files}
        self.spoil = lambda content: content  # what happens to a file on its way
        self.fetched = []  # the commit and the path of each download
        self.variables = {}  # that point a process here, with an empty cache of its own

    def answer(self, method, path):
        """The body and the headers, or a KeyError."""
        if match := re.fullmatch(r"/api/models/[^/]+/[^/]+/tree/(\w+)", path):
            return json.dumps([_entry(*file) for file in self.revisions[match[1]].items()]).encode(), {}
        if match := re.fullmatch(r"/api/models/([^/]+/[^/]+)(/revision/main)?", path):
            return json.dumps({"id": match[1], "sha": NEWEST}).encode(), {}
        commit, _, name = path.partition("/resolve/")[2].partition("/")
        content = self.revisions[commit][name]
        if method == "GET":
            self.fetched.append((commit, name))
        return self.spoil(content), {"x-repo-commit": commit, "etag": hashlib.sha256(content).hexdigest()}


def _entry(name, content):
    blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    entry = {"type": "file", "path": name, "size": len(content), "oid": blob}
    large = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
    return entry if name.endswith(".json") else entry | {"lfs": large}


@contextmanager
def stand_in_hub(files, cache):
    hub = Hub(files)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                status, (body, headers) = 200, hub.answer(self.command, unquote(urlsplit(self.path).path))
            except KeyError:
                status, body, headers = 404, b"", {}
            self.send_response(status)
            for name, value in {**headers, "content-length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        hub.variables = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": str(cache)}
        try:
            yield hub
        finally:
            server.shutdown()
