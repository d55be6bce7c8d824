"""A small HTTP service around a policy. It needs only provfair and NumPy.

    python service.py policy.json 8000
    curl -d '{"items": ["a", "b"], "scores": [0.9, 0.4]}' http://127.0.0.1:8000
    curl http://127.0.0.1:8000/status

A POST takes any message that `provfair apply` takes on a pipe, so keep the service off public networks.
It saves its state to the policy's file every minute, and when it is stopped.
"""

import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from provfair.serving import Policy, lines

MAX_BODY_BYTES = 2**20
SAVE_SECONDS = 60

path, port = sys.argv[1], int(sys.argv[2])
policy = Policy.load(path)


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self):
        if self.path == "/status":
            self.reply(200, policy.status())
        else:
            self.reply(404, {"error": "GET /status, or POST a request."})

    def do_POST(self):
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= MAX_BODY_BYTES):
            self.reply(400, {"error": f"Give a Content-Length of at most {MAX_BODY_BYTES}."})
            return
        answer = lines.answer(policy, self.rfile.read(int(length)))
        self.reply(400 if "error" in answer else 200, answer)

    def reply(self, status, answer):
        body = lines.encoded(answer)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


stopped = threading.Event()
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: stopped.set())

with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
    server.daemon_threads = False  # so that requests under way finish before the last save
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    while not stopped.wait(SAVE_SECONDS):
        policy.save(path)
    server.shutdown()
policy.save(path)
