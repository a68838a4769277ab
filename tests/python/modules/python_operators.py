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


@torch.library.custom_op("sample::log_numbers", mutates_args=())
def log_numbers(x: torch.Tensor, scale: float, offsets: torch.Tensor) -> torch.Tensor:
    if log := os.environ.get("CALL_LOG"):
        with open(log, "a") as file:
            print(x.tolist(), scale, offsets.tolist(), file=file)
    return x.clone()


@torch.library.custom_op("sample::sort_rounds", mutates_args=())
def sort_rounds(rounds: torch.Tensor) -> torch.Tensor:
    for _ in range(int(rounds)):
        sorted(range(100_000), key=lambda number: -number)
    return rounds.clone()
