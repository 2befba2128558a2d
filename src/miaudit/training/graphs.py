"""Replaying a training step as a CUDA graph: small batches are bound by launching kernels."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_STEPS = 3


class CapturedStep:
    """Calls `step` on the current stream, through a graph for each size of batch.

    The warm-up steps are real steps, and capturing runs nothing, so no batch is seen twice.
    """

    def __init__(self, step: Callable[[Tensor], None]) -> None:
        self._step = step
        self._calls: Counter[int] = Counter()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, picks: Tensor) -> None:
        size = len(picks)
        self._calls[size] += 1
        if self._calls[size] <= WARM_UP_STEPS:
            self._step(picks)
            return
        if size not in self._graphs:
            graph, graph_input = torch.cuda.CUDAGraph(), picks.clone()
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                self._step(graph_input)
            self._graphs[size] = graph, graph_input
        graph, graph_input = self._graphs[size]
        graph_input.copy_(picks)
        graph.replay()
