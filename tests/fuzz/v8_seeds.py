"""Inputs for the v8 target: a small heap in the layout of V8 11.3, with a frame of each tier."""
import struct
from typing import Iterator

BASE = 0x40000
SOURCE = b"class Shop {\n  rows() { return `${/}/}` }\n}\n"


def smi(value: int) -> int:
    return value << 32


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


class Heap:
    def __init__(self) -> None:
        self.data = bytearray(words(BASE + 1, 0))

    def next(self) -> int:
        return BASE + len(self.data) + 1

    def add(self, kind: int, *fields: int, tail: bytes = b"") -> int:
        """An object, after a map of its own."""
        its_map = self.next()
        self.data += words(BASE + 1, kind << 32)
        pointer = self.next()
        self.data += words(its_map, *fields) + tail + bytes(-len(tail) % 8)
        return pointer

    def sequence(self, kind: int, content: bytes) -> int:
        return self.add(kind, smi(len(content)), tail=content)

    def code(self, kind: int, data: int, table: bytes) -> int:
        """The address of its instructions."""
        positions = self.sequence(190, table)
        stream = self.next() + 16 + 64 + 16
        self.add(246, self.add(245, 0, data, positions, stream, stream + 15, kind, 32), tail=bytes(32))
        return stream + 15


def v8_memories() -> Iterator[bytes]:
    heap = Heap()
    name = heap.sequence(8, b"rows")
    path = heap.add(41, smi(8), name, name)
    script = heap.add(167, heap.sequence(8, SOURCE), path, 0, 0, 0, 0, 0, smi(7))
    scope = heap.add(261, smi(7 << 12), 0, 0, name, 0, name, smi(SOURCE.index(b"(")))
    bytecode = heap.add(191, smi(4), 0, 0, heap.sequence(190, b"\x00\x50"), tail=bytes(14) + b"\x05\x00\x06\x00")
    shared = heap.add(262, bytecode, scope, 0, script)
    closure = heap.add(2066, 0, 0, shared)
    calls = heap.sequence(190, words(40, 0))
    data = heap.add(175, smi(8), 0, 0, heap.add(240, smi(1), shared | 2), 0, 0, 0, shared, calls)
    baseline = heap.code(11, bytecode, b"\x04\x08\x08")
    optimised = heap.code(13, data, b"\x00\xd0\x80\x80\x80\x10")
    copy = words(0, smi(53), bytecode, 0, closure, closure, 0, 0)
    for pc in (0x1800, baseline + 8, optimised + 8):
        for probed in (b"", words(0, 0, 0, 0, 0, 0, pc, smi(53) | 48, bytecode, shared, scope ^ smi(7))):
            stack = struct.pack("<BBBIBB", 1, 0, 0, pc, 48, len(probed) // 8)
            yield stack + probed + bytes([len(copy)]) + copy + heap.data
