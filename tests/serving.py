"""An endpoint on loopback that speaks MLflow's scoring protocol."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.calls.append((time.monotonic(), self.headers["Authorization"]))
        fault = server.faults.pop(0) if server.faults else None
        sent = json.loads(body)
        frame = (
            np.array(sent["inputs"])
            if "inputs" in sent
            else pd.DataFrame(**sent["dataframe_split"])
        )
        reply = json.dumps({"predictions": server.answer(frame)}, default=lambda x: x.tolist())
        if fault == "silence":
            time.sleep(0.6)
        if fault in ("silence", "hang up"):
            return
        server.rows += len(frame) * (fault is None)
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        text = (
            reply
            if fault is None
            else fault
            if isinstance(fault, str)
            else self.headers["Authorization"]
        )
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextmanager
def served(answer):
    """`faults` lists what to do to the next requests in place of answering them."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.faults, server.rows, server.answer = [], [], 0, answer
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
