"""A stand-in for the Hugging Face hub, on loopback. Every file in it has the same content."""

import hashlib
import random
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONTENT = random.Random(0).randbytes(4_000_000)
ETAG = hashlib.sha256(CONTENT).hexdigest()
HALF = len(CONTENT) // 2


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if "unreachable" not in self.faults():  # the connection closes with no answer
            self.answer(
                403 if "refused" in self.faults() else 200, 10**17 if "huge" in self.faults() else None
            )

    def do_GET(self):
        if "/resolve/" not in self.path:
            return self.answer(404, 0)
        fault = self.faults().pop(0) if self.faults() else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if fault == "gone":
            return self.answer(404, 0)
        if fault == "no ranges":
            start = 0
        self.answer(206 if start else 200, len(CONTENT) - start, start)
        body = CONTENT[start:][::-1] if fault == "damaged" else CONTENT[start:]
        with suppress(ConnectionError):  # after a cancel
            self.wfile.write(body[:HALF])
            if fault == "slow":
                self.server.go_on.wait(25)
            if fault != "cut":
                self.wfile.write(body[HALF:])
        return None

    def faults(self):
        return self.server.faults.get(self.path.rpartition("/")[2], [])

    def answer(self, status, length, start=0):
        self.send_response(status)
        self.send_header("Content-Length", str(len(CONTENT) if length is None else length))
        self.send_header("ETag", f'"{ETAG}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(CONTENT) - 1}/{len(CONTENT)}")
        self.end_headers()

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def reset(self):
        self.faults = {}  # by a file's name: what goes wrong with each next request for its content
        self.starts = []  # the first byte of each such request
        self.go_on = threading.Event()  # a "slow" file stops halfway until this is set

    def environment(self, folder):
        """Variables that send a process's downloads here, with no token."""
        endpoint = f"http://127.0.0.1:{self.server_port}"
        return {
            "HF_ENDPOINT": endpoint,
            "HF_HOME": str(folder / "hf"),
            "HF_TOKEN": "",
            "no_proxy": "127.0.0.1",
        }


@contextmanager
def serve_hub():
    with Hub(("127.0.0.1", 0), Handler) as server:
        server.reset()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.go_on.set()
        server.shutdown()
