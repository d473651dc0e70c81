"""PyTorch: is_pinned, non-blocking copies, shared memory and a forking DataLoader."""

import contextlib
import multiprocessing

import torch

HOST_REGISTER_MAPPED = 2
ROWS = 4

# A forked child cannot use the threads of its parent's pool.
torch.set_num_threads(1)
torch.cuda.init()
runtime = torch.cuda.cudart()
RAMP = torch.arange(4 << 20, dtype=torch.int32).reshape(ROWS, -1)


@contextlib.contextmanager
def registered(tensor, flags):
    assert not tensor.is_pinned()
    size = tensor.numel() * tensor.element_size()
    torch.cuda.check_error(runtime.cudaHostRegister(tensor.data_ptr(), size, flags))
    assert tensor.is_pinned()
    yield
    torch.cuda.check_error(runtime.cudaHostUnregister(tensor.data_ptr()))
    assert not tensor.is_pinned()


def add_on_gpu(tensor, value):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor.copy_(tensor.to("cuda", non_blocking=True) + value, non_blocking=True)
        torch.cuda.current_stream().synchronize()


class ConsumedRows(torch.utils.data.Dataset):
    """Overwrites each row that it hands out, which a worker must do to its own copy alone."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        row = self.tensor[index].clone()
        self.tensor[index] = -1
        return row


def private_tensor(flags):
    tensor = torch.zeros_like(RAMP)
    with registered(tensor, flags):
        tensor.copy_(RAMP)
        add_on_gpu(tensor, 1)
        assert torch.equal(tensor, RAMP + 1)

        loader = torch.utils.data.DataLoader(
            ConsumedRows(tensor), num_workers=2, multiprocessing_context="fork"
        )
        assert torch.equal(torch.cat(list(loader)), RAMP + 1)
        add_on_gpu(tensor, 1)
        assert torch.equal(tensor, RAMP + 2)
    assert torch.equal(tensor, RAMP + 2)


def check_and_double(tensor, expected):
    assert torch.equal(tensor, expected)
    tensor *= 2


def shared_tensor(flags):
    tensor = RAMP.clone().share_memory_()
    with registered(tensor, flags):
        add_on_gpu(tensor, 1)
        peer = multiprocessing.get_context("fork").Process(
            target=check_and_double, args=(tensor, RAMP + 1)
        )
        peer.start()
        peer.join()
        assert peer.exitcode == 0
        add_on_gpu(tensor, 1)
    assert torch.equal(tensor, 2 * RAMP + 3)


for flags in (0, HOST_REGISTER_MAPPED):
    private_tensor(flags)
    shared_tensor(flags)
