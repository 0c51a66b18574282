"""A producer uses a tensor's memory again, and only PyTorch's count says that the consumer is done."""

import time

import torch
import torch.multiprocessing as multiprocessing
from with_shared_tensor import add_to


def consume(_, tensors, may_end):
    add_to[(1,)](tensors.get(), 1)
    may_end.wait()


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    tensors, may_end = context.SimpleQueue(), context.Event()
    consumer = multiprocessing.spawn(consume, (tensors, may_end), 1, join=False)
    sent = torch.zeros(128, device="cuda")
    address = sent.data_ptr()
    add_to[(1,)](sent, 1)
    tensors.put(sent)
    del sent
    while torch.cuda.memory_allocated() != 0:
        time.sleep(0.01)
        torch.cuda.ipc_collect()
    again = torch.zeros(128, device="cuda")
    assert again.data_ptr() == address
    add_to[(1,)](again, 1)
    torch.cuda.synchronize()
    may_end.set()
    consumer.join()
