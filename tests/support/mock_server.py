"""An OpenAI-compatible server on loopback that does what a test tells it to."""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait_until

KEY = "sk-not-a-real-key-123"


def completion(body, **changes):
    """Boxes the prompt's last word."""
    is_chat = "messages" in body
    prompt = body["messages"][-1]["content"] if is_chat else body["prompt"]
    text = "\\boxed{" + prompt.split()[-1] + "}"
    choice = {"message": {"role": "assistant", "content": text}} if is_chat else {"text": text}
    return {
        "choices": [choice | {"finish_reason": "stop"} | changes],
        "usage": {"prompt_tokens": len(re.findall(r"\w+", prompt)), "completion_tokens": 3},
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # Headers and body go out together.

    def do_GET(self):
        if self.path == "/api/ps":
            self._send(200, {"models": self.server.loaded}, {})
            return
        self._send(
            200, {"data": [{"id": "served", "owned_by": self.server.owner, "created": time.time()}]}, {}
        )

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.bodies.append(body)
            server.keys.add(self.headers["Authorization"])
            server.at_once += 1
            server.most_at_once = max(server.most_at_once, server.at_once)
        wait_until(lambda: server.most_at_once >= server.gathers, "requests to overlap", seconds=60)
        reply = server.reply(body)
        with server.lock:
            server.at_once -= 1
        self._send(*(reply if isinstance(reply, tuple) else (200, reply, {})))

    def _send(self, status, document, headers):
        content = json.dumps(document).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """A client that has timed out is gone."""


@contextmanager
def mock_server(gathers=1):
    """`reply` maps a request's body to a document, or to a status, a document and headers.

    No reply is sent until `gathers` requests have been open at once.
    """
    with _Server(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(
            reply=completion, gathers=gathers, bodies=[], keys=set(), at_once=0, most_at_once=0
        )
        server.owner, server.loaded = "mock", []
        server.lock, server.url = threading.Lock(), f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def error(message, **more):
    return {"error": {"message": message, **more}}
