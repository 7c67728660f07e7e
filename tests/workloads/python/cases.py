"""Usage: cases.py SECONDS CASE...  Runs each case for that much CPU time. It waits for a line before and after."""
import asyncio
import atexit
import ctypes
import functools
import os
import sys
import threading
import time

SECONDS = float(sys.argv[1])
KEPT: list = []


def repeat(work):
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        work()


def burn():
    for _ in range(20000): pass  # noqa: E701


def leaf_a():
    for _ in range(30):
        pass


def leaf_b():
    for _ in range(30):
        pass


def often():
    leaf_a()


def seldom():
    leaf_b()


def serve():
    for _ in range(200):
        often()
        often()
        often()
        seldom()


def calls():
    repeat(serve)


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)
    return wrapper


class Shop:
    def __init__(self):
        self.rows()

    @logged
    def rows(self):
        return self.größe

    @property
    def größe(self):
        return self.数据()

    @staticmethod
    def 数据():
        def 𠀀():
            burn()
        𠀀()


def open_shop():
    Shop()


def names():
    repeat(open_shop)


def numbers():
    for _ in range(5):
        yield burn()


def add_up():
    list(numbers())


def generator():
    repeat(add_up)


async def fetch():
    await asyncio.sleep(0)
    repeat(burn)


async def handle():
    await fetch()


def coroutine():
    asyncio.run(handle())


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    burn()
    return 0


def sort():
    ctypes.CDLL(None).qsort((ctypes.c_int * 4)(), 4, 4, compare)


def callback():
    repeat(sort)


def descend(depth):
    return descend(depth - 1) if depth else repeat(burn)


def deep():
    descend(299)


def in_first():
    repeat(burn)


def clear(memset=ctypes.CDLL(None).memset, buffer=ctypes.create_string_buffer(1 << 22)):
    memset(buffer, 0, len(buffer))


def in_second():
    repeat(clear)


def threads():
    started = [threading.Thread(target=target) for target in (in_first, in_second)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def in_child():
    repeat(burn)


def forked():
    child = os.fork()
    if child == 0:
        in_child()
        os._exit(0)
    os.waitpid(child, 0)


def run_made(name, kept):
    scope = {"burn": burn}
    exec(f"def {name}():\n for _ in range(40): burn()", scope)
    kept.append(scope.pop(name))
    kept[-1]()


def make_even(kept):
    run_made("made_even", kept)


def make_odd_(kept):
    run_made("made_odd_", kept)


def successors():
    """Each function is freed before the next is made, which then gets its address. The last ones stay."""
    repeat(lambda: (make_even([]), make_odd_([])))
    repeat(lambda: (make_even(KEPT), make_odd_(KEPT)))


def subinterpreter():
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    interpreter = interpreters.create()
    interpreters.run_string(interpreter, f"""import sys, time
kept = sys._getframe().f_code
def in_subinterpreter(end):
    while time.thread_time() < end:
        for _ in range(20000): pass
in_subinterpreter(time.thread_time() + {SECONDS})""")
    KEPT.append(interpreter)
    atexit.register(interpreters.destroy, interpreter)


def untouched():
    """A new thread's stack has never been used."""
    thread = threading.Thread(target=ctypes.CDLL("./sparse.so").sparse)
    thread.start()
    thread.join()


def nap():
    time.sleep(1000)


def contend():
    while True:
        burn()


def service():
    for target in (nap, contend, contend):
        threading.Thread(target=target, daemon=True).start()
    print("ready", flush=True)
    nap()


def looping():
    """Makes a frame its own caller for a while. Up to 3.10 the frame object is the frame."""
    frame = id(sys._getframe())
    if sys.version_info >= (3, 11):
        frame = ctypes.c_void_p.from_address(frame + (40 if "t" in sys.abiflags else 24)).value
    link = ctypes.c_void_p.from_address(frame + {9: 24, 10: 24, 11: 48}.get(sys.version_info.minor, 8))
    caller, link.value = link.value, frame
    repeat(burn)
    link.value = caller


def pause():
    print("paused", flush=True)
    input()


pause()
for case in sys.argv[2:]:
    globals()[case]()
pause()
