"""Two PyTorch programs on a ring of 1080p frames. A producer writes each frame off the clock.

resnet  the GPU fetches and scales a frame, ResNet-50 runs with a launch for each layer, and the
        host reads the result. With ACCESS "mapped" it reads the frame in place, else a copy.
amax    a frame is uploaded from a ring that is registered for copies, and the host reads the
        largest byte of the copy.
"""

import ctypes
import itertools
import mmap
import sys
import time
from typing import Callable, Iterator, List

import numpy as np
import torch
from serve import RefusedError, serve

SHAPE = (1080, 1920, 3)
DEVICEMAP = 2
# No divisor of a ring's length, so that a slot never gets the same picture twice running.
PICTURES = 5

driver = ctypes.CDLL("libcuda.so.1")


def address(array: np.ndarray) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


class InPlace:
    """A registered frame, as something that PyTorch takes for device memory."""

    def __init__(self, frame: np.ndarray) -> None:
        device = ctypes.c_uint64()
        status = driver.cuMemHostGetDevicePointer_v2(ctypes.byref(device), address(frame), 0)
        if status != 0:
            sys.exit(f"cuMemHostGetDevicePointer failed with {status}")
        self.__cuda_array_interface__ = {
            "shape": SHAPE,
            "typestr": "|u1",
            "data": (device.value, False),
            "version": 2,
        }


def make_ring(access: str, shape: str, size: int, ranges: int) -> List[np.ndarray]:
    frames: List[np.ndarray] = []
    for _ in range(ranges):
        memory = mmap.mmap(-1, size) if shape == "shared" else np.empty(size, np.uint8)
        array = np.frombuffer(memory, np.uint8)
        array.fill(0)
        if access != "none":
            flags = DEVICEMAP if access == "mapped" else 0
            status = driver.cuMemHostRegister_v2(address(array), ctypes.c_size_t(size), flags)
            if status != 0:
                raise RefusedError(status)
        frames.extend(array.reshape(-1, *SHAPE))
    return frames


def make_pictures() -> List[np.ndarray]:
    """Each has another largest byte."""
    chance = np.random.RandomState(0)
    return [chance.randint(256 - number, size=SHAPE, dtype="u1") for number in range(PICTURES)]


def resnet(ring: List[np.ndarray], in_place: bool) -> Iterator[float]:
    import torchvision

    network = torchvision.models.resnet50().eval().cuda()

    def infer(frame: torch.Tensor) -> torch.Tensor:
        """The network's scores, then the sum of the frame's bytes, which shows any old part."""
        pixels = frame.cuda().float()
        small = torch.nn.functional.interpolate(pixels.permute(2, 0, 1)[None], (224, 224))
        scores = network(small.contiguous() / 255)[0].double()
        return torch.cat([scores, pixels.sum(dtype=torch.float64)[None]]).cpu()

    pictures = make_pictures()
    expected = [infer(torch.from_numpy(picture)) for picture in pictures]
    views = [
        torch.as_tensor(InPlace(frame), device="cuda") if in_place else torch.from_numpy(frame)
        for frame in ring
    ]
    for number in itertools.count():
        ring[number % len(ring)][:] = pictures[number % PICTURES]

        start = time.perf_counter()
        result = infer(views[number % len(ring)])
        seconds = time.perf_counter() - start

        right = expected[number % PICTURES]
        if result[-1] != right[-1] or not torch.allclose(result, right, 1e-3, 1e-3):
            sys.exit(f"wrong data in frame {number}")
        yield seconds


def amax(ring: List[np.ndarray]) -> Iterator[float]:
    pictures = make_pictures()
    expected = [torch.from_numpy(picture).cuda() for picture in pictures]
    views = [torch.from_numpy(frame) for frame in ring]
    for number in itertools.count():
        ring[number % len(ring)][:] = pictures[number % PICTURES]

        start = time.perf_counter()
        copy = views[number % len(ring)].to("cuda", non_blocking=True)
        largest = copy.amax().item()
        seconds = time.perf_counter() - start

        if largest != 255 - number % PICTURES or not torch.equal(copy, expected[number % PICTURES]):
            sys.exit(f"wrong data in frame {number}")
        yield seconds


def open_subject(access: str, shape: str, size: int, ranges: int) -> Callable[[], float]:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    # This makes a context current, which the driver's own calls need.
    torch.zeros(1, device="cuda").item()
    ring = make_ring(access, shape, size, ranges)
    steps = amax(ring) if access == "registered" else resnet(ring, access == "mapped")
    # The first step loads the network, which may take longer than a turn may.
    next(steps)
    return lambda: next(steps)


serve(open_subject)
