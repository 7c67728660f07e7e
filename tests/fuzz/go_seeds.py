"""Tiny ELF files with Go's function table, since the smallest real program is far too large to mutate."""

import itertools
import struct

BASE, CODE, TABLE, TREE, MODULE, END = 0x400000, 0x100, 0x200, 0x600, 0x680, 0x840
NAMES = ["main.f", "runtime.systemstack", "main.f.func1", "runtime.cgocallback", "runtime.clone", "runtime.goexit"]
FUNCTION_SIZE = 32
PROLOGUES = {62: "55 4889e5 e817000000", 183: "fe0f1ff8 fd831ff8 fd2300d1"}
# Stack depths, a stack depth that stays 0, the file, lines, and indexes into the tree of inlined calls.
VALUES = [b"\2\1\x10\x1e\x0f\1\0", b"\2\x20\0", b"\2\x20\0", b"\x14\x08\2\x18\0", b"\0\x08\2\x08\2\x10\0"]


def offsets_of(parts, start=0):
    return list(itertools.accumulate(map(len, parts), initial=start))


def function_table(since_1_20):
    """The table, and the offset and size of each of its parts."""
    names = [name.encode() + b"\0" for name in NAMES]
    depths, no_depth, files, lines, indexes, _ = offsets_of(VALUES, 1)
    records = []
    for number, name in enumerate(offsets_of(names)[:-1]):
        flags = {1: 2, 4: 2, 5: 1}.get(number, 0)
        records.append(struct.pack("<9I", number * FUNCTION_SIZE, name, 0, 0, no_depth if flags else depths, files,
                                   lines, 3, 0) + bytes(4 * since_1_20) + bytes([0, flags, 0, 4])
                       + struct.pack("<3I4i", 0, 0, indexes, -1, -1, -1, 0))
    index = [struct.pack("<2I", number * FUNCTION_SIZE, offset)
             for number, offset in enumerate(offsets_of(records, 8 * len(records) + 8))]
    parts = [b"".join(names), bytes(4), b"main.go\0", b"\0" + b"".join(VALUES), b"".join(index + records)]
    starts = offsets_of(parts, 72)[:-1]
    header = struct.pack("<I4B8Q", 0xfffffff0 + since_1_20, 0, 0, 1, 8, len(NAMES), 1, 0, *starts)
    return header + b"".join(parts), zip(starts, map(len, parts))


def go_program(machine, since_1_20, with_sections):
    table, parts = function_table(since_1_20)
    module = [BASE + TABLE] + [word for start, size in parts for word in (BASE + TABLE + start, size, size)]
    module += [0] * 5 + [BASE + CODE + len(NAMES) * FUNCTION_SIZE, BASE + CODE] + [0] * 15 + [BASE + TREE] * 3
    call = struct.pack("<4I", 0, 0, 0, 0) if since_1_20 else struct.pack("<5I", 0, 0, 0, 0, 0)
    relocation = struct.pack("<3Q", BASE + MODULE, 8, BASE + TABLE)
    section_names = b"\0.gopclntab\0.rela\0"
    sections = [(0, 0, 0, 0), (1, 1, TABLE, len(table)), (12, 4, END - 24, 24), (0, 3, 0xc0, len(section_names))]
    header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack(
        "<2HI3QI6H", 2, machine, 1, BASE + CODE, 64, END * with_sections, 0, 64, 56, 1, 64, 4 * with_sections,
        3 * with_sections) + struct.pack("<2I6Q", 1, 7, 0, BASE, BASE, END, END, 4096)
    image = bytearray(END)
    for offset, piece in [(0, header), (0xc0, section_names), (0xe0, b"\xff Go buildinf:"),
                          (CODE, bytes.fromhex(PROLOGUES[machine]).ljust(FUNCTION_SIZE, b"\xcc") * len(NAMES)),
                          (TABLE, table), (TREE, call * 2), (MODULE, struct.pack(f"<{len(module)}Q", *module)),
                          (END - 24, relocation)]:
        image[offset:offset + len(piece)] = piece
    for name, kind, offset, size in sections * with_sections:
        image += struct.pack("<2I4Q2I2Q", name, kind, 0, BASE + offset, offset, size, 0, 0, 1, 0)
    return bytes(image)


def go_programs():
    return [go_program(*choice) for choice in itertools.product(PROLOGUES, (False, True), (False, True))]
