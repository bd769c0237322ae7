"""The slow origin behind both example sites. Each answer takes a second, and says when it was made."""

import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Catalog(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        name = f"kettle {self.path[1:]}, as of {time.strftime('%X')}"
        time.sleep(1)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(name.encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8100), Catalog).serve_forever()
