"""Servers for a box to reach through the proxy: a site with a package index and a git remote, with
or without TLS, and an upstream proxy. They listen on 127.0.0.2, which in a box is not the box."""

import contextlib
import hashlib
import io
import json
import select
import socket
import ssl
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HOST = "127.0.0.2"


def make_certificate(folder, name="site"):
    """Gives a self-signed certificate for HOST, with its key in the same file."""
    path = folder / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{HOST},DNS:localhost"]
    made = subprocess.run(
        [*command.split(), *names, "-keyout", "-"], check=True, capture_output=True
    )
    path.write_bytes(made.stdout)
    return path


def make_wheel():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as wheel:
        wheel.writestr("tiny.py", "answer = 42")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return data.getvalue()


def make_npm_package():
    data = io.BytesIO()
    files = {"package.json": '{"name": "tiny", "version": "1.0.0"}', "index.js": "exports.n = 42"}
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


WHEEL = make_wheel()
NPM_PACKAGE = make_npm_package()


class Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)


class Site(Quiet):
    def read_body(self):
        if self.headers["Transfer-Encoding"] is None:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def serve_git(self, path, query, body):
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.git_root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "box",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path.removeprefix("/git"),
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=variables, stdout=-1)
        head, _, rest = done.stdout.partition(b"\r\n\r\n")
        self.answer(rest, **dict(line.split(": ") for line in head.decode().split("\r\n")))

    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.read_body()
        self.server.seen.append((path, self.headers["Authorization"]))
        wheel = "tiny-1-py3-none-any.whl"
        release = {"name": "tiny", "version": "1.0.0"}
        release["dist"] = {"tarball": f"{self.server.url}/npm/tiny.tgz"}
        pages = {
            "/simple/tiny/": f'<a href="/{wheel}">{wheel}</a>'.encode(),
            f"/{wheel}": WHEEL,
            "/npm/tiny": json.dumps({"name": "tiny", "versions": {"1.0.0": release}}).encode(),
            "/npm/tiny.tgz": NPM_PACKAGE,
            "/digest": hashlib.sha256(body).hexdigest().encode(),
            "/echo": body,
        }
        if self.server.demands not in (None, self.headers["Authorization"]):
            self.answer(b"who are you?", 401)
        elif path.startswith("/git/"):
            self.serve_git(path, query, body)
        elif path == "/redirect":
            self.answer(b"", 302, Location=query)
        else:
            self.answer(pages.get(path, b"hello"), Content_Type="text/html")

    do_POST = do_GET


class Upstream(Quiet):
    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        with socket.create_connection((HOST, int(self.path.rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        self.close_connection = True


@contextlib.contextmanager
def serve(handler=Site, *, certificate=None, demands=None, git_root=None):
    """Gives a server with `url`, `address` and `seen`, a list of (path, its credentials).

    `demands` is an Authorization header without which the site answers 401.
    """
    with ThreadingHTTPServer((HOST, 0), handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
        server.handle_error = lambda *_: None
        server.address = f"{HOST}:{server.server_port}"
        server.url = f"{'https' if certificate else 'http'}://{server.address}"
        server.seen, server.demands, server.git_root = [], demands, git_root
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def make_git_root(folder):
    """Gives a folder with an empty repository, served at /git/repo.git."""
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder / "repo.git"], check=True)
    return folder


def git_round_trip(url):
    """Shell text that pushes 2 MB to a site's repository, clones it anew, and prints `same`."""
    return (
        f"git clone -q {url}/git/repo.git a && cd a && git checkout -qb main && "
        "head -c 2000000 /dev/urandom > f && git add f && "
        "git -c user.name=Box -c user.email=box@box.invalid commit -qm one && "
        f"git push -q origin main && git clone -q {url}/git/repo.git ../b && cmp f ../b/f && "
        "echo same"
    )
