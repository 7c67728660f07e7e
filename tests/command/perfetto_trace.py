"""Reads the slices of a Perfetto trace, with nothing of prof's, and checks the format's rules on the way."""
from collections import defaultdict, namedtuple
from pathlib import Path
from types import SimpleNamespace

Slice = namedtuple("Slice", "stack start end")  # `stack` is its name, after those of the slices around it


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def fields(data):
    at = 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        assert key & 7 in (0, 2)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        yield key >> 3, value
    assert at == len(data)


def read_timeline(path):
    """Tracks by tid, or else by name. Each has `name`, `process`, `slices` in order of their starts, and `marks`."""
    tracks, processes, names, open_slices, now = {}, {}, None, defaultdict(list), defaultdict(int)
    for number, body in fields(Path(path).read_bytes()):
        packet = dict(fields(body))
        assert number == 1 and packet[10] == 1
        if packet.get(13, 0) & 1:
            names = {}
        if 12 in packet:
            entry = dict(fields(dict(fields(packet[12]))[2]))
            assert entry[1] != 0 and entry[1] not in names
            names[entry[1]] = entry[2].decode()
        if 60 in packet:
            track = dict(fields(packet[60]))
            assert track[1] != 0 and track[1] not in tracks
            process, thread = dict(fields(track.get(3, b""))), dict(fields(track.get(4, b"")))
            if process:
                processes[process[1]] = process[6].decode()
                continue
            name = (thread[5] if thread else track[2]).decode()
            tracks[track[1]] = SimpleNamespace(key=thread.get(2, name), name=name, slices=[], marks=[],
                                               process=processes[thread[1]] if thread else None)
        if 11 in packet:
            event, time = dict(fields(packet[11])), packet[8]
            track, inside = tracks[event[11]], open_slices[event[11]]
            assert packet[13] & 2 and time >= now[event[11]]
            now[event[11]] = time
            if event[9] == 1:
                around = track.slices[inside[-1]].stack if inside else ()
                inside.append(len(track.slices))
                track.slices.append(Slice((*around, names[event[10]]), time, None))
            elif event[9] == 2:
                index = inside.pop()
                track.slices[index] = track.slices[index]._replace(end=time)
            else:
                assert event[9] == 3
                track.marks.append((names[event[10]], time))
    assert not any(open_slices.values())
    return {track.key: track for track in tracks.values()}
