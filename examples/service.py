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

    python service.py policy.json 8000 0.1
    curl -d '{"user": "ann", "items": ["a", "b"], "scores": [0.9, 0.4]}' http://127.0.0.1:8000
    curl -d '{"request": "…", "item": "a", "revenue": 12.5}' http://127.0.0.1:8000/click

A third argument holds out that share of users, as an experiment. Each answer then names its `request`, and
the service logs what `provfair evaluate` needs in policy.shown.jsonl and policy.clicks.jsonl. A sale that
follows a click is sent with `"click": false`.
"""

import fcntl
import json
import multiprocessing
import os
import signal
import sys
import threading
import uuid
from datetime import UTC, datetime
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
holdout = float(sys.argv[3]) if len(sys.argv) > 3 else 0
journal_path = fitted.with_suffix(".changes")


def state_of(worker):
    path = fitted.with_suffix(f".{worker}.json")
    return path if path.exists() else fitted


def log(name, rows):
    """One write in append mode, so that the two workers' rows do not mix."""
    with fitted.with_suffix(f".{name}.jsonl").open("ab", buffering=0) as file:
        file.write(b"".join(map(lines.encoded, rows)))


def log_list(message, answer):
    """A later page must send the `request` of its first, so that they are measured as one list."""
    request = str(answer.setdefault("request", uuid.uuid4().hex))
    whole = {"time": datetime.now(UTC).isoformat(), "request": request, "user": str(answer["user"])}
    whole |= {**(message.get("slice") or {}), "arm": answer["arm"]}
    slots = enumerate(
        zip(answer["items"], answer["changed"], strict=True), len(message.get("shown") or ()) + 1
    )
    log("shown", (whole | {"position": n, "item": str(item), "changed": flag} for n, (item, flag) in slots))


def log_click(body):
    try:
        click = json.loads(body)
        row = {"request": str(click["request"]), "item": str(click["item"])}
        row |= {"click": bool(click.get("click", True)), "revenue": float(click.get("revenue", 0))}
        if 0 <= row["revenue"] < float("inf"):
            log("clicks", [row])
            return row
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        pass
    return {"error": "A click needs its `request` and `item`, and any `revenue` is a number from 0 up."}


class Replica:
    """A worker's policy, and how many bytes of the journal it has applied."""

    def __init__(self, worker):
        self.worker, self.policy = worker, Policy.load(state_of(worker), holdout=holdout)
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
        answer = lines.answer(self.policy, body)
        if "arm" in answer and message.get("weight") != 0:  # A preview is shown to nobody.
            log_list(message, answer)
        return answer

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
        body = self.rfile.read(int(length))
        answer = log_click(body) if self.path == "/click" else self.server.replica.answer(body)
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


Policy.load(fitted, holdout=holdout)  # A mistake should stop the service here, and not each worker.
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
