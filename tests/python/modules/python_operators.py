import os

import torch


@torch.library.custom_op("sample::numpy_square", mutates_args=())
def numpy_square(x: torch.Tensor) -> torch.Tensor:
    if log := os.environ.get("CALL_LOG"):
        with open(log, "a") as file:
            print(list(x.shape), file=file)
    if os.environ.get("CRASHES"):
        os.abort()
    return torch.from_numpy(x.numpy() ** 2)
