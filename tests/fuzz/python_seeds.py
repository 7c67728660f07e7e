"""Seeds for the python target: the memory of a 3.10 and a 3.11 that run one function, as python.cpp takes it."""
import struct

INTERPRETER, THREAD, CFRAME, FRAME, CODE, NAME, TABLE, GLOBALS, KEYS, FUNCTION = range(640, 3200, 256)


def memory_of(words):
    memory = bytearray(4096)
    for address, value in words.items():
        struct.pack_into("<Q", memory, address, value)
    return bytes(memory)


def python_memories():
    common = {CODE: 1, CODE + 112: NAME, CODE + 120: TABLE, NAME + 16: 1, NAME + 32: 0x64, NAME + 48: ord("f"),
              TABLE + 16: 4, TABLE + 32: 0x0104_02e8, FRAME + 32: CODE}
    old = {32: INTERPRETER, INTERPRETER + 8: THREAD, THREAD + 176: 0x2000, THREAD + 24: FRAME, FRAME + 48: GLOBALS,
           CODE + 32: 1 << 32, CODE + 104: NAME, GLOBALS + 16: 1, GLOBALS + 32: KEYS, KEYS + 8: 8, KEYS + 32: 1,
           KEYS + 64: FUNCTION, FUNCTION + 16: GLOBALS, FUNCTION + 40: NAME, FUNCTION + 48: CODE}
    new = {40: INTERPRETER, INTERPRETER + 16: THREAD, THREAD + 152: 0x2000, THREAD + 56: CFRAME, CFRAME + 8: FRAME,
           FRAME + 56: CODE + 184, FRAME + 64: 1 << 32, CODE + 120: NAME, CODE + 128: NAME, CODE + 136: TABLE}
    native = bytes([0, 2, 0x04, 0xfe, 0xfc]) + struct.pack("<BHH", 0, 0x1000, 0)
    return [bytes([minor - 9]) + native + memory_of({**common, **words}) for minor, words in ((10, old), (11, new))]
