"""Captures PyTorch's steps as CUDA graphs."""

from collections.abc import Callable, Sequence

import torch

Step = Callable[[], object]


def capture(steps: Sequence[Step]) -> list[Step]:
    """A graph for each batch, so that nothing is padded or copied. They replay in this order."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for step in steps:
            step()
    torch.cuda.synchronize()
    pool = torch.cuda.graph_pool_handle()
    graphs = [torch.cuda.CUDAGraph() for _ in steps]
    for graph, step in zip(graphs, steps, strict=True):
        with torch.cuda.graph(graph, pool=pool, stream=side):
            step()
    return [graph.replay for graph in graphs]
