"""What is compared with what, and the target for each comparison."""

from typing import Iterator, List, NamedTuple, Optional, Tuple

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
FRAME_1080P = 1920 * 1080 * 3
RING = 4

COPY_PORT = "copy port"
MEMCPY_PORT = "memcpy port"
PORTS = (COPY_PORT, MEMCPY_PORT)


class Side(NamedTuple):
    """One process: how it is started (workers.ROLES), what it times, and on which memory."""

    label: str
    role: str
    operation: str
    access: str = "none"
    size: int = 0
    shape: str = "malloc"
    ranges: int = 1
    program: str = "c"

    def native(self) -> "Side":
        return self._replace(label="native", role="native")

    def port(self, label: str, operation: str = "") -> "Side":
        access = "staged" if label == MEMCPY_PORT else "none"
        return self.native()._replace(
            label=label, access=access, operation=operation or self.operation
        )


class Row(NamedTuple):
    """The shim against a baseline, with further sides for reference.

    The metric is "ratio" (shim / baseline), "extra" (shim - baseline), "own" (the shim's alone)
    or "total" (the shim's, summed over the rounds). It must not exceed the target. `quantity`
    picks one of the figures that a turn gives.
    """

    name: str
    shim: Side
    baseline: Side
    metric: str
    target: Optional[float]
    references: Tuple[Side, ...] = ()
    unit: str = "s"
    quantity: str = "main"

    @property
    def sides(self) -> Tuple[Side, ...]:
        return (self.shim, self.baseline, *self.references)


class Group(NamedTuple):
    """Rows whose sides run together, and take turns in each round."""

    rows: List[Row]
    rounds: int
    # Repeat an operation for this long in each turn; with 0, `repetitions` times.
    turn_seconds: float = 0.0
    repetitions: int = 1
    # A slow group gets fewer rounds, so that a whole run stays short.
    patience_seconds: float = 4

    @property
    def sides(self) -> List[Side]:
        """In the order of their turns. A machine's speed drifts, so compared sides are adjacent."""
        turns = [side for row in self.rows for side in (*row.references, row.shim, row.baseline)]
        return sorted(set(turns), key=turns.index)


def against_native(name: str, shim: Side, metric: str, target: Optional[float], *also: Side) -> Row:
    return Row(name, shim, shim.native(), metric, target, also)


def cores_of(row: Row, target: Optional[float]) -> Row:
    return row._replace(
        name=row.name + "/cpu", metric="own", target=target, unit="core", quantity="cores"
    )


def legion() -> Iterator[Group]:
    for name, target in (("dense", 2.5), ("halo", 1.5)):
        shim = Side("shim", "default", name, size=336 * MIB, program="legion")
        row = against_native(f"legion/{name}", shim, "ratio", target)
        memory = row._replace(name=row.name + "/memory", target=1.0, unit="B", quantity="memory")
        yield Group([row, memory], 41, 0.01, patience_seconds=2)


def cameras(frame: int) -> Group:
    default = Side("shim", "default", "cameras", "mapped", RING * frame, "shared", 4)
    told, port = default._replace(role="reach-arguments"), default.port(MEMCPY_PORT)
    plain = against_native("cameras/default", default, "ratio", None, port)
    tuned = Row("cameras/reach-arguments", told, port, "ratio", 2.0, (default.native(),))
    return Group([plain, cores_of(plain, None), tuned, cores_of(tuned, 1.0)], 5, 0, 8, 6)


def audio(frame: int) -> Group:
    rows = []
    for role, most, most_late in (("default", None, None), ("reach-arguments", 1.2, 0)):
        shim = Side("shim", role, "audio", "mapped", RING * frame, "shared")
        row = against_native(f"audio/{role}", shim, "ratio", most)
        late = row._replace(name=row.name + "/late", metric="total", target=most_late)
        rows += [row, late._replace(unit="", quantity="late"), cores_of(row, None)]
    return Group(rows, 9, repetitions=75)


def temporaries() -> Group:
    def row(name: str, size: int, target: float) -> Row:
        shim = Side("shim", "default", "temporaries", "mapped", size, program="numba")
        return against_native(f"temporaries/{name}", shim, "ratio", target, shim.port(COPY_PORT))

    rows = [row("256K", 256 * KIB, 2.0), row("6M", FRAME_1080P, 4.0)]
    return Group(rows, 11, repetitions=20)


def copy_rows(name: str, row: Row, download_target: float) -> List[Row]:
    download = row._replace(name=f"{name}/down", target=download_target, quantity="download")
    return [row._replace(name=f"{name}/up"), download]


def weights(count: int) -> Group:
    shim = Side("shim", "default", "copies", "registered", MIB, ranges=count)
    row = Row("", shim, shim.port(COPY_PORT), "ratio", 1.0, (shim.native(),))
    return Group(copy_rows("weights", row, 1.1), 7)


def amax() -> Group:
    shim = Side("shim", "default", "amax", "registered", 16 * FRAME_1080P, "shared", 1, "torch")
    never = shim._replace(label="never", role="host-pointers-never")
    return Group([Row("amax", shim, never, "ratio", 1.1, (shim.native(),))], 41, 0, 16, 2)


def launches_beside_frames(frame: int) -> Group:
    heap = Side("shim", "default", "many-launches", "mapped", frame, ranges=RING)
    shared = heap._replace(shape="shared")
    one = shared._replace(label="one launch", operation="launch")
    rows = [
        against_native("200-launches/heap", heap, "ratio", 1.08),
        Row("200-launches/shared", shared, one, "ratio", 2.0, (heap.native(),)),
    ]
    return Group(rows, 41, 0.005)


def resnet() -> Group:
    heap = Side("shim", "default", "resnet", "mapped", FRAME_1080P, "malloc", RING, "torch")
    row = against_native("resnet/heap", heap, "ratio", 1.05, heap.port(COPY_PORT))
    shared = row._replace(name="resnet/shared", shim=heap._replace(shape="shared"), target=2.5)
    return Group([row, shared], 101, 0, 2, 7)


def notices() -> Group:
    shim = Side("shim", "default", "notices", "mapped", 64 * KIB, "shared")
    return Group([against_native("notices", shim, "own", 0.2e-3)], 11, repetitions=100)


def kernels(size: int) -> Group:
    shim = Side("shim", "default", "update", "mapped", size)
    port = shim.port(MEMCPY_PORT)
    rows = [
        against_native("kernel/heap", shim, "ratio", 1.05, port),
        Row("kernel/shared", shim._replace(shape="shared"), port, "ratio", 2.0, (shim.native(),)),
    ]
    return Group(rows, 15)


def single_launches(many: int) -> Iterator[Group]:
    idle = Side("shim", "idle", "launch", "pinned", MIB)
    edges = Side("shim", "mapped", "launch", "mapped", MIB, "edges")
    small = Side("shim", "mapped", "launch", "mapped", KIB, ranges=many // 10)
    unasked = small._replace(access="unasked", ranges=many)
    rows = [
        against_native("launch/nothing-rescued", idle, "ratio", 1.02),
        against_native("launch/alias-with-edges", edges, "extra", 3e-6),
    ]
    yield Group(rows, 101, 0.002)
    rows = [
        against_native("launch/small-ranges", small, "extra", None),
        Row("launch/unasked-ranges", unasked, small.native(), "extra", 3e-6),
    ]
    yield Group(rows, 41, 0.002)


def arguments() -> Group:
    """Against the shim with translation turned off, so that only that is measured."""
    shim = Side("shim", "mapped", "call-with-host-address", "mapped", MIB, "pages")
    never = Side("never", "host-pointers-never", "call-with-device-address", "mapped", MIB, "pages")
    row = Row("arguments/translated", shim, never, "extra", 0.3e-6)
    old = row._replace(name="arguments/translated-10.2", shim=shim._replace(role="mapped-10.2"))
    return Group([row, old], 101, 0.0005)


def lookups(many: int) -> Group:
    one = Side("shim", "mapped", "lookup", "mapped", KIB)
    rows = [
        against_native("lookup/one-range", one, "ratio", 1.0),
        against_native("lookup/many-ranges", one._replace(ranges=many), "ratio", 1.0),
    ]
    return Group(rows, 21, 0.002)


def copies(size: int) -> Iterator[Group]:
    rows = []
    for role, target in (("merged", 1.02), ("mapped", 1.02), ("chunked", 1.05)):
        shim = Side("shim", role, "copies", "registered", size, "numpy")
        row = against_native("", shim, "ratio", target, shim.port(COPY_PORT))
        rows += copy_rows(f"copy/{role}", row, target)
    yield Group(rows, 15)
    staged = Side("shim", "pageable", "busy-frame", "registered", FRAME_1080P)
    row = against_native("copy/staged-frame", staged, "ratio", None, staged.port(COPY_PORT))
    yield Group([row], 11, repetitions=4)


def registrations(size: int) -> Iterator[Group]:
    frame = Side("shim", "default", "registered-frame", size=FRAME_1080P)
    port = frame.port(COPY_PORT, "round-trip")
    yield Group([against_native("register/each-frame", frame, "ratio", 4.0, port)], 21, 0, 4)

    pageable = Side("shim", "pageable", "register", size=size)
    rows = [
        against_native("register/pageable", pageable, "ratio", 0.1),
        against_native("register/chunked", pageable._replace(role="chunked"), "ratio", 1.5),
    ]
    yield Group(rows, 9, 0.01)

    beside = Side("shim", "mapped", "map-beside-idle-threads", size=size // 2, shape="pages")
    alone = beside._replace(label="no threads", operation="map")
    yield Group([Row("register/200-idle-threads", beside, alone, "ratio", 2.0)], 9)

    pause = Side("shim", "mapped", "pause", size=4 * size, shape="pages")
    yield Group([against_native("register/pause", pause, "own", 20e-3)], 5)

    memory = Side("shim", "mapped", "range-memory", size=size)
    yield Group([against_native("memory/alias", memory, "ratio", 1.01)._replace(unit="B")], 3)


def without_gpu() -> Iterator[Group]:
    def row(name: str, operation: str, metric: str, target: float, unit: str = "s") -> Row:
        shim = Side("shim", "shim-preload", operation)
        empty = Side("empty preload", "empty-preload", operation)
        return Row(name, shim, empty, metric, target, unit=unit)

    yield Group([row("memory/idle", "private-memory", "extra", 64 * KIB, "B")], 1)
    yield Group([row("dlsym/foreign", "dlsym", "ratio", 1.05)], 101, 0.001)


def workloads(quick: bool) -> List[Group]:
    frame = FRAME_1080P // 27 if quick else FRAME_1080P
    return [
        *legion(),
        cameras(frame),
        audio(frame),
        temporaries(),
        weights(8 if quick else 288),
        amax(),
        launches_beside_frames(frame),
        resnet(),
        notices(),
        kernels(8 * MIB if quick else 64 * MIB),
    ]


def single_calls(quick: bool) -> List[Group]:
    size, many = (8 * MIB, 100) if quick else (64 * MIB, 1000)
    return [
        *single_launches(many),
        arguments(),
        lookups(many),
        *copies(size),
        *registrations(size),
        *without_gpu(),
    ]
