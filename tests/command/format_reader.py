"""A reader of prof's recordings that shares nothing with prof. It follows Documentation/file-format.md alone."""
import ctypes
import struct
from collections import Counter, namedtuple

ZSTD = ctypes.CDLL("libzstd.so.1")
ZSTD.ZSTD_decompress.restype = ctypes.c_size_t
XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
XXH3.restype = ctypes.c_uint64

Block = namedtuple("Block", "start end sequence samples records")


def checksum(first, second):
    return XXH3(second, len(second), XXH3(first, len(first), 0))


def blocks(data):
    seal = -1
    while (seal := data.find(b"PROFSEAL", seal + 1)) >= 0 and seal + 40 <= len(data):
        _, flags, _, sequence, payload, size, samples, stored = struct.unpack_from("<HHIIIIIQ", data, seal + 8)
        start = seal - (16 if flags & 1 else 8)
        end = start + struct.unpack_from("<H", data, start + 6)[0] + (0 if flags & 1 else payload)
        if checksum(data[start:seal + 32], data[seal + 40:end]) != stored:
            continue
        content = data[end - payload:end]
        if flags & 1:
            room = ctypes.create_string_buffer(size)
            assert ZSTD.ZSTD_decompress(room, ctypes.c_size_t(size), content, ctypes.c_size_t(payload)) == size
            content = room.raw
        yield Block(start, end, sequence, samples, content)
        seal = end - 1


def records(data):
    offset = 0
    while offset < len(data):
        kind, misc, size = struct.unpack_from("<IHH", data, offset)
        yield kind, misc, data[offset + 8:offset + size]
        offset += size


class Fields:
    def __init__(self, data):
        self.data, self.offset = data, 0

    def number(self):
        value = shift = 0
        while True:
            byte = self.data[self.offset]
            value, shift, self.offset = value | (byte & 127) << shift, shift + 7, self.offset + 1
            if byte < 128:
                return value

    def text(self):
        size = self.number()
        self.offset += size
        return self.data[self.offset - size:self.offset]

    def items(self, take):
        return [take() for _ in range(self.number())]


def read_names(fields):
    """The image's kind and path, and the real function at each offset."""
    def frame():
        function = fields.number()
        if fields.number():
            fields.number()
        return functions[function][0].decode(errors="replace")

    identity = Fields(fields.text())
    fields.number(), fields.number(), fields.text()
    functions = fields.items(lambda: (fields.text(), fields.number(), fields.number(), fields.number()))
    fields.items(fields.text)
    names, offset = {}, 0
    for step, frames in fields.items(lambda: (fields.number(), fields.items(frame))):
        offset += step
        names[offset] = frames[-1] if frames else None
    return (identity.number(), identity.text()), names


class Recording:
    """For recordings of one program, whose mappings do not overlap."""

    def __init__(self, data):
        self.blocks = list(blocks(data))
        self.complete, self.names, self.maps, self.samples = False, {}, [], []
        pieces = b""
        for kind, misc, body in records(b"".join(block.records for block in self.blocks)):
            if kind == 65 and body.startswith(b"PROFDATA"):
                kind, size, offset, whole = struct.unpack_from("<IIQQ", body, 8)
                pieces = pieces[:offset] + body[32:32 + size]
                if len(pieces) == whole:
                    self.attach(kind, Fields(pieces), data)
            elif kind == 10:
                self.maps.append((*struct.unpack_from("<QQQ", body, 8), body[64:].split(b"\0")[0]))
            elif kind == 9:
                self.samples.append((misc & 7, *struct.unpack_from("<QQ", body)))

    def attach(self, kind, fields, data):
        if kind == 1:
            events = fields.items(lambda: [fields.text() for _ in range(4)])
            self.events = {id: name.decode() for _, ids, name, _ in events for id, in struct.iter_unpack("<Q", ids)}
        elif kind == 2:
            trailer = data[self.blocks[-1].end:]
            self.complete = (struct.unpack("<QQ", fields.data) == (
                len(trailer), checksum(data[:self.blocks[0].start], trailer))
                and self.blocks[-1].sequence == len(self.blocks) - 1)
        elif kind == 3:
            image, self.names[image] = read_names(fields)

    def function(self, mode, address):
        if mode == 1:
            return self.names.get((4, b"[kernel.kallsyms]"), {}).get(address)
        for start, size, offset, path in self.maps:
            if start <= address < start + size:
                return self.names.get((1, path), {}).get(address - start + offset)
        return None

    def rows(self):
        return Counter((self.events[id], self.function(mode, address)) for mode, id, address in self.samples)
