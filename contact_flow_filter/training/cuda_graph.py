"""A training step as one CUDA graph. The networks are so small that a GPU would else wait for Python."""

from collections.abc import Callable

import torch

from contact_flow_filter.training.data import Batch

_REHEARSALS = 3  # steps in which all is compiled and allocated that cannot be while recording


def recorded(step: Callable[[Batch], None], example: Batch) -> Callable[[Batch], None]:
    """`step` must not wait for the GPU, and whatever changes between its calls must be in tensors."""
    inputs, graph = Batch(*(field.clone() for field in example)), torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_REHEARSALS):
            step(inputs)
    with torch.cuda.graph(graph, stream=stream):
        step(inputs)

    def replay(batch: Batch) -> None:
        for kept, field in zip(inputs, batch, strict=True):
            kept.copy_(field)
        graph.replay()

    return replay
