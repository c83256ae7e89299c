"""Writes runs in code, from native/record/log_format.h, for the cases that real programs do not produce on demand."""

import json
import os
import struct

CHUNK_SIZE, CHUNK_COUNT, COUNTER_COUNT = 1024, 4, 16
CALLS = [["hipLaunchKernel", "hip"], ["hipStreamSynchronize", "hip"], ["rtKernelLaunch", "cann"], ["rtSync", "cann"]]
POINTER = {"size": 8, "kind": "pointer", "is_pointer": True, "hidden": False}
INTEGER = {"size": 4, "kind": "value", "is_pointer": False, "hidden": False, "dtype": "int32"}


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


class ProcessWriter:
    """Time advances by 10 with every call, across all lanes."""

    def __init__(self, run, pid=1, runtime="hip", **description):
        self.path = run / f"host-{pid}-0"
        self.runtime = runtime
        self.description = {
            "format": 1,
            "host": os.uname().nodename,
            "pid": pid,
            "parent": 0,
            "command": ["./app", "an argument"],
            "rank": None,
            "start_ticks": None,
            "started": pid,
            "clock_offset": 0,
            "invocation": None,
            "trace": False,
            "sync": False,
            "calls": CALLS,
            "hooks": [],
            **description,
        }
        self.time = self.index = self.last_id = 0
        self.events, self.allocations, self.chunks, self.counters = [], [], {}, {}

    def tick(self):
        self.time += 10
        return self.time

    def event(self, event, **fields):
        self.events.append({"event": event, "time": self.tick(), **fields})

    def kernel(self, symbol, parameters=(), **fields):
        self.last_id += 1
        names = {"symbol": symbol, "name": symbol, "demangled": symbol, **fields}
        self.event("kernel", id=self.last_id, runtime=self.runtime, parameters=list(parameters), **names)
        return self.last_id

    def graph(self, *records):
        self.last_id += 1
        self.event("graph", id=self.last_id, runtime=self.runtime, launches=[record.hex() for record in records])
        return self.last_id

    def allocate(self, address, size):
        self.allocations.append([len(self.allocations) + 1, address, size, self.tick(), 0, 0, 0, 1, 0])
        return address

    def free(self, address):
        next(entry for entry in reversed(self.allocations) if entry[1] == address)[4] = self.tick()

    def launch(self, kernel, data=b"", *, lane=0, stream=0, device=0, flags=0, status=0, grid=1, patches=(), task=0):
        payload = data + bytes(-len(data) % 8) + b"".join(struct.pack("<II", *patch) for patch in patches)
        geometry = (grid, 1, 1, 64 if self.runtime == "hip" else 1, 1, 1)
        body = struct.pack("<QII6IIHH", self.index, kernel, 0, *geometry, len(data), len(patches), 0)
        self.index += 1
        if not flags & 1:
            self.counters.setdefault(lane, [0] * COUNTER_COUNT)[kernel] += 1
        return self._append(lane, 1, flags, 0, device, stream, status, task, body + payload)

    def wait(self, stream=None, *, lane=0, device=0, status=0):
        self._append(lane, 3, stream is None, 1, device, stream or 0, status, 0, b"")

    def _append(self, lane, kind, flags, call, device, stream, status, task, body):
        call += 2 * (self.runtime == "cann")
        head = ((32 + len(body)) // 8, kind, flags, call, device, self.tick(), stream, status, task)
        record = struct.pack("<HBBHhQQiI", *head) + body
        chunks = self.chunks.setdefault(lane, [b""])
        if 16 + len(chunks[-1]) + len(record) > CHUNK_SIZE:
            chunks.append(b"")
        chunks[-1] += record
        return record

    def save(self, *, exited=True):
        if exited:
            self.event("exit")
        self.path.mkdir(parents=True)
        (self.path / "process.json").write_text(json.dumps(self.description))
        (self.path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in self.events))
        (self.path / "allocations.bin").write_bytes(b"".join(struct.pack("<5QIhBB", *a) for a in self.allocations))
        for lane in self.chunks:
            self._save_lane(lane)
        return self.path.parent

    def _save_lane(self, lane):
        chunks = [
            (struct.pack("<QII", sequence, 16 + len(body), 100 + lane) + body).ljust(CHUNK_SIZE, b"\0")
            for sequence, body in enumerate(self.chunks[lane], 1)
        ]
        ring = [bytes(CHUNK_SIZE)] * CHUNK_COUNT
        for position, chunk in enumerate(chunks):
            ring[position % CHUNK_COUNT] = chunk
        header = struct.pack("<8sIIII", b"IPOSLANE", 1, COUNTER_COUNT, CHUNK_SIZE, CHUNK_COUNT).ljust(4096, b"\0")
        counters = words(*self.counters.get(lane, [0] * COUNTER_COUNT))
        (self.path / f"lane-{lane}.ring").write_bytes(header + counters + b"".join(ring))
        if self.description["trace"]:  # the oldest chunk of the ring stands in both files
            (self.path / f"lane-{lane}.older").write_bytes(b"".join(chunks[: 1 - CHUNK_COUNT]))
