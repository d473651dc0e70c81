"""A camera pipeline in PyTorch, as one side of a comparison. It obeys the lines of worker.c.

A producer writes a 1080p frame into a ring, off the clock. On the clock, the GPU fetches and scales
it, ResNet-50 runs with a launch for each layer, and the host reads the result. ACCESS says how the
frame is fetched: "mapped" in place, "registered" by a captured copy, "none" by a plain copy.
"""

import ctypes
import mmap
import os
import sys
import time
from typing import Callable, List, Tuple

import numpy as np
import pandas  # noqa: F401 (real pipelines load it, and its threads block signals)
import torch
import torchvision
import zmq

SHAPE = (1080, 1920, 3)
DEVICEMAP = 2
# One more than the ring holds, so that a slot never gets the same picture twice running.
PICTURES = 5

driver = ctypes.CDLL("libcuda.so.1")


class RefusedError(Exception):
    """The driver's code for a registration that it did not accept."""


def require(status: int, call: str) -> None:
    if status != 0:
        sys.exit(f"{call} failed with {status}")


class InPlace:
    """A registered frame, as something that PyTorch takes for device memory."""

    def __init__(self, frame: np.ndarray) -> None:
        device = ctypes.c_uint64()
        status = driver.cuMemHostGetDevicePointer_v2(ctypes.byref(device), address(frame), 0)
        require(status, "cuMemHostGetDevicePointer")
        self.__cuda_array_interface__ = {
            "shape": SHAPE,
            "typestr": "|u1",
            "data": (device.value, False),
            "version": 2,
        }


def address(frame: np.ndarray) -> ctypes.c_void_p:
    return ctypes.c_void_p(frame.ctypes.data)


def register(frame: np.ndarray, flags: int) -> None:
    status = driver.cuMemHostRegister_v2(address(frame), ctypes.c_size_t(frame.nbytes), flags)
    if status != 0:
        raise RefusedError(status)


def prepare_fetch(frame: np.ndarray, access: str) -> Callable[[], torch.Tensor]:
    host = torch.from_numpy(frame)
    if access == "none":
        return host.cuda
    if access == "mapped":
        register(frame, DEVICEMAP)
        view = torch.as_tensor(InPlace(frame), device="cuda")
        return lambda: view

    register(frame, 0)
    device = torch.empty_like(host, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        device.copy_(host, non_blocking=True)

    def replay() -> torch.Tensor:
        graph.replay()
        return device

    return replay


class Pipeline:
    def __init__(self) -> None:
        # It starts threads that block every signal.
        self.socket = zmq.Context.instance().socket(zmq.PUB)
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        self.network = torchvision.models.resnet50().eval().cuda()
        self.pictures = np.random.RandomState(0).randint(256, size=(PICTURES, *SHAPE), dtype="u1")
        self.expected = [self.infer(torch.from_numpy(picture).cuda()) for picture in self.pictures]
        self.ring: List[Tuple[np.ndarray, Callable[[], torch.Tensor]]] = []
        self.registered = False
        self.frames_seen = 0

    def infer(self, frame: torch.Tensor) -> torch.Tensor:
        """The network's scores, then the sum of the frame's bytes, which shows any old part."""
        pixels = frame.float()
        small = torch.nn.functional.interpolate(pixels.permute(2, 0, 1)[None], (224, 224))
        scores = self.network(small.contiguous() / 255)[0].double()
        return torch.cat([scores, pixels.sum(dtype=torch.float64)[None]]).cpu()

    def open(self, access: str, shape: str, size: int, count: int) -> None:
        for _ in range(count):
            memory = mmap.mmap(-1, size) if shape == "shared" else np.empty(size, np.uint8)
            frame = np.frombuffer(memory, np.uint8).reshape(SHAPE)
            frame.fill(0)
            self.ring.append((frame, prepare_fetch(frame, access)))
        self.registered = access != "none"

    def time_frame(self) -> float:
        frame, fetch = self.ring[self.frames_seen % len(self.ring)]
        picture = self.frames_seen % PICTURES
        self.frames_seen += 1
        frame[:] = self.pictures[picture]

        start = time.perf_counter()
        result = self.infer(fetch())
        seconds = time.perf_counter() - start

        expected = self.expected[picture]
        if result[-1] != expected[-1] or not torch.allclose(result, expected, 1e-3, 1e-3):
            sys.exit(f"wrong data in frame {self.frames_seen}")
        return seconds

    def close(self) -> None:
        for frame, _ in self.ring if self.registered else []:
            require(driver.cuMemHostUnregister(address(frame)), "cuMemHostUnregister")
        self.ring = []


def move_to_common_core() -> None:
    """As in worker.c: cores differ in speed, and this pipeline's time is mostly the CPU's."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    os.sched_setaffinity(0, allowed)


def obey(pipeline: Pipeline, verb: str, words: List[str]) -> str:
    if verb == "run":
        count = int(words[2])
        move_to_common_core()
        # The first frame of a turn pays for the caches and the GPU, which another side had.
        pipeline.time_frame()
        return repr(sum(pipeline.time_frame() for _ in range(count)) / count)
    if verb == "open":
        try:
            pipeline.open(words[1], words[2], int(words[3]), int(words[4]))
        except RefusedError as refusal:
            return f"refused {refusal}"
    if verb == "close":
        pipeline.close()
    return "ok"


def main() -> None:
    pipeline = Pipeline()
    for line in sys.stdin:
        verb, *words = line.split()
        print(obey(pipeline, verb, words), flush=True)


if __name__ == "__main__":
    main()
