"""A loopback stand-in for Pyroscope and Parca. It holds each request to their protocols and their default limits."""
import base64
import gzip
import json
import re
import ssl
import struct
import threading
import traceback
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from perfetto_trace import fields, varint

PUSH = "/push.v1.PusherService/Push"
WRITE_RAW = "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw"
Profile = namedtuple("Profile", "labels pprof types start duration samples")
Request = namedtuple("Request", "path headers profile")


def every(message, number):
    return [value for field, value in fields(message) if field == number]


def one(message, number):
    (value,) = every(message, number)
    return value


def numbers(packed):
    at = 0
    while at < len(packed):
        value, at = varint(packed, at)
        yield value


def label_pairs(message):
    return [(one(label, 1).decode(), one(label, 2).decode()) for label in every(message, 1)]


def read_push(query, headers, body):
    assert (headers["Content-Type"], headers["Connect-Protocol-Version"], query) == ("application/proto", "1", "")
    series = one(body, 1)
    return label_pairs(series), one(one(series, 2), 1)


def read_ingest(query, headers, body):
    query = dict(parse_qsl(query, strict_parsing=True, errors="strict"))
    assert query["format"] == "pprof" and len(query) == 4
    assert int(query["until"]) > int(query["from"]) == one(gzip.decompress(body), 9) // 10**9
    service, labels = re.fullmatch(r"([\w.-]+)\{([^{}]*)\}", query["name"], re.A).groups()
    pairs = [tuple(pair.split("=")) for pair in labels.split(",")]
    return [("__name__", "process_cpu"), ("service_name", service), *pairs], body


def read_write_raw(query, headers, body):
    assert headers["Content-Type"] == "application/grpc-web+proto"
    assert struct.unpack(">BI", body[:5]) == (0, len(body) - 5) and one(body[5:], 3) == 1
    series = one(body[5:], 2)
    return label_pairs(one(series, 1)), one(one(series, 2), 1)


def read_gateway(query, headers, body):
    assert headers["Content-Type"] == "application/json"
    (series,) = json.loads(body)["series"]
    (sample,) = series["samples"]
    pairs = [(label["name"], label["value"]) for label in series["labels"]["labels"]]
    return pairs, base64.b64decode(sample["rawProfile"], validate=True)


READERS = {PUSH: read_push, "/ingest": read_ingest, WRITE_RAW: read_write_raw, "/profiles/writeraw": read_gateway}


def check_profile(pairs, pprof):
    labels = dict(pairs)
    assert len(labels) == len(pairs) <= 30 and labels["service_name"]
    for name in [labels["__name__"], *labels]:
        assert re.fullmatch(r"[a-zA-Z_]\w*", name, re.A)
    assert all(0 < len(value.encode()) <= 2048 for value in labels.values())

    message = gzip.decompress(pprof)
    parts = {number: [] for number in range(1, 15)}
    for number, value in fields(message):
        parts[number].append(value)
    strings = [text.decode() for text in parts[6]]
    assert strings[0] == "" and len(message) <= 2 << 20 and 0 < len(parts[2]) <= 16000
    for table in parts[3], parts[4], parts[5]:
        assert [one(item, 1) for item in table] == list(range(1, len(table) + 1))
    assert all(every(location, 4) for location in parts[4]), "a frame without a name"
    assert not any(every(sample, 3) for sample in parts[2]), "Pyroscope makes a series of a sample's labels"
    types = [f"{strings[one(kind, 1)]}:{strings[one(kind, 2)]}" for kind in parts[1] + parts[11]]
    assert all(re.fullmatch(r"\w+:\w+", kind) for kind in types) and parts[10][0] > 0 and parts[12][0] > 0
    samples = sum(next(numbers(one(sample, 2))) for sample in parts[2])
    return Profile(labels, pprof, types, parts[9][0], parts[10][0], samples)


def grpc_answer(status, message=""):
    trailers = f"grpc-message: {message}\r\ngrpc-status: {status}\r\n".encode()
    frames = (bytes(5) if status == 0 else b"") + struct.pack(">BI", 0x80, len(trailers)) + trailers
    return 200, {"Content-Type": "application/grpc-web+proto"}, frames


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        store, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if len(body) < int(self.headers["Content-Length"]):  # the agent has ended
            self.close_connection = True
            return
        try:
            (reader,) = [reader for path, reader in READERS.items() if url.path.endswith(path)]
            request = Request(url.path, self.headers, check_profile(*reader(url.query, self.headers, body)))
        except Exception:
            store.faults.append(traceback.format_exc())
            raise
        store.requests.append(request)
        answer = store.answer(request)
        if answer is None:
            store.taken.append(request.profile)
            answer = grpc_answer(0) if reader is read_write_raw else (200, {}, b"")
        elif answer in ("hang", "drop"):
            store.closing.wait(None if answer == "hang" else 0)
            self.close_connection = True
            return
        status, headers, content = answer
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class Store(ThreadingHTTPServer):
    """`answer(request)` gives None to take it, "hang", "drop", or a status, headers and a body.

    It has its port from the start, and refuses connections until open()."""

    def __init__(self, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.answer, self.requests, self.taken, self.faults = answer, [], [], []
        self.closing = threading.Event()
        self.thread = threading.Thread(target=self.serve_forever, args=[0.01])
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def open(self):
        self.server_activate()
        self.thread.start()

    def close(self):
        self.closing.set()
        if self.thread.is_alive():
            self.shutdown()
        self.server_close()
