"""Small servers on 127.0.0.1 that the tests start themselves."""

import json
import socket
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Receiver(Server):
    """A webhook that keeps the notices it is sent."""

    TOKEN = "hook-token-7f3a"

    def __init__(self):
        super().__init__(_Hook)
        self.notices, self.status = [], 200
        self.secret = f"json://127.0.0.1:{self.port}/{self.TOKEN}"

    @property
    def titles(self):
        return [notice["title"] for notice in self.notices]


class _Hook(QuietHandler):
    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.notices.append(notice)
        self.send_response(self.server.status)
        self.end_headers()


class Relay(Server):
    """Passes connections on to a local port, and falls silent once `allowance` bytes went up."""

    def __init__(self, port, allowance):
        super().__init__(_Pipe)
        self.target, self.allowance = port, allowance
        self.silent = threading.Event()

    def mend(self):
        self.allowance = float("inf")


class _Pipe(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target)) as far, suppress(OSError):
            threading.Thread(target=self._back, args=[far], daemon=True).start()
            silent = False
            while data := self.request.recv(1 << 16):
                self.server.allowance -= len(data)
                if silent := silent or self.server.allowance < 0:
                    self.server.silent.set()
                else:
                    far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)

    def _back(self, far):
        with suppress(OSError):
            while data := far.recv(1 << 16):
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)
