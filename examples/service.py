"""An HTTP service with two workers, each with its own replica of a policy. It needs provfair, NumPy and
POSIX.

    python service.py policy.json 8000
    curl -d '{"items": ["a", "b"], "scores": [0.9, 0.4]}' http://127.0.0.1:8000
    curl http://127.0.0.1:8000/status

A POST takes any message that `provfair apply` takes on a pipe, so keep the service off public networks.

A change to the catalog is appended to policy.changes before it is acknowledged, and every worker catches up
with that journal before it answers. Worker N saves its replica as policy.N.json every ten seconds, and when
it is stopped. One that is killed starts again from there, so it loses a few seconds of counts and no change.
To start from a newly fitted policy, give it another name.
"""

import fcntl
import json
import multiprocessing
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import wait
from pathlib import Path

from provfair.files.atomic import atomic_write
from provfair.serving import Policy, lines

WORKERS = (1, 2)
CHANGES = {"add_item", "remove_item", "sync"}
MAX_BODY_BYTES = 2**24
SAVE_SECONDS = 10
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

fitted, port = Path(sys.argv[1]), int(sys.argv[2])
journal_path = fitted.with_suffix(".changes")


def state_of(worker):
    path = fitted.with_suffix(f".{worker}.json")
    return path if path.exists() else fitted


class Replica:
    """A worker's policy, and how many bytes of the journal it has applied."""

    def __init__(self, worker):
        self.worker, self.policy = worker, Policy.load(state_of(worker))
        self.journal, self.lock = journal_path.open("a+b", buffering=0), threading.RLock()
        self.bookmark = fitted.with_suffix(f".{worker}.applied")
        self.applied = (
            int(self.bookmark.read_text()) if state_of(worker) != fitted and self.bookmark.exists() else 0
        )

    def catch_up(self):
        with self.lock:
            self.journal.seek(self.applied)
            # An unfinished last line is still being written, or its writer was killed.
            for line in self.journal.readall().split(b"\n")[:-1]:
                lines.answer(self.policy, line)
                self.applied += len(line) + 1

    def answer(self, body):
        self.catch_up()
        try:
            message = json.loads(body)
        except (ValueError, RecursionError):
            message = None
        if isinstance(message, dict) and CHANGES & message.keys():
            return self.change(json.dumps(message).encode() + b"\n")
        return lines.answer(self.policy, body)

    def change(self, line):
        with self.lock:
            fcntl.flock(self.journal, fcntl.LOCK_EX)
            try:
                self.catch_up()
                answer = lines.answer(self.policy, line)
                if "error" not in answer:
                    self.journal.truncate(self.applied)
                    self.applied += self.journal.write(line)
                    os.fsync(self.journal.fileno())
                return answer
            finally:
                fcntl.flock(self.journal, fcntl.LOCK_UN)

    def status(self):
        """The other workers' counts are those that they saved last."""
        self.catch_up()
        return self.policy.status(
            *(Policy.load(state_of(other)) for other in WORKERS if other != self.worker)
        )

    def save(self):
        """The bookmark comes second, since a change that is applied twice does no harm."""
        with self.lock:
            self.catch_up()
            applied = self.applied
        self.policy.save(fitted.with_suffix(f".{self.worker}.json"))
        with atomic_write(self.bookmark) as file:
            file.write(b"%d" % applied)


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self):
        if self.path == "/status":
            self.reply(200, self.server.replica.status())
        else:
            self.reply(404, {"error": "GET /status, or POST a request."})

    def do_POST(self):
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= MAX_BODY_BYTES):
            self.reply(400, {"error": f"Give a Content-Length of at most {MAX_BODY_BYTES}."})
            return
        answer = self.server.replica.answer(self.rfile.read(int(length)))
        self.reply(400 if "error" in answer else 200, answer)

    def reply(self, status, answer):
        body = lines.encoded(answer)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def work(worker):
    """Serve until the service is stopped, or its first process has gone."""
    server.replica, parent = Replica(worker), os.getppid()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while not stopped.wait(SAVE_SECONDS) and os.getppid() == parent:
        server.replica.save()
    server.shutdown()
    server.server_close()  # waits for the requests that are under way
    server.replica.save()


def start(worker):
    process = multiprocessing.get_context("fork").Process(target=work, args=[worker])
    process.start()
    print(f"Worker {worker} runs as process {process.pid}", flush=True)
    return process


Policy.load(fitted)  # A damaged file should stop the service here, and not each worker.
stopped = threading.Event()
for number in STOP_SIGNALS:
    signal.signal(number, lambda *_: stopped.set())

with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
    server.daemon_threads = False
    server.socket.setblocking(False)  # Both workers wake for a connection, and only one gets it.
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    processes = {worker: start(worker) for worker in WORKERS}
    while not stopped.is_set():
        wait([process.sentinel for process in processes.values()], timeout=0.5)
        for worker, process in processes.items():
            if not process.is_alive() and not stopped.wait(0.2):
                processes[worker] = start(worker)
    for process in processes.values():
        process.terminate()
        process.join()
