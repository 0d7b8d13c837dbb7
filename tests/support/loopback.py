"""What the scripted servers share: real HTTP on a free loopback port, in a thread."""

import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Closing:
    """A server that a `with` block closes."""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


class Loopback(ThreadingHTTPServer):
    """Serves from the moment it is made. Handlers find `owner` as `self.server.owner`."""

    request_queue_size = 256

    def __init__(self, handler, owner, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.owner = owner
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reset_connection(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()
        self.close_connection = True
