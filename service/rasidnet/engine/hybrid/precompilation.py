"""Compiles the kernels of growth and of the trees, while the first run on a machine compiles its optimiser.

The order is the reverse of the run's, so the two processes rarely wait for the same kernel.
"""

import gc

import numpy as np

from rasidnet.engine import linalg, streams
from rasidnet.engine.hybrid import candidates, forward_selection, pruning, trees
from rasidnet.engine.network import LINEAR, Unit, assemble


def compile_kernels() -> None:
    """Call each kernel on trivial arguments of the types that a run passes."""
    rng, zeros = streams.stream(0, "precompilation"), np.zeros((1, 1))
    data = np.zeros((1, 1), np.uint8), np.zeros(1, np.int64), zeros, False
    model = zeros, np.ones(1), np.zeros(1, np.int64)
    trees.grow_tree(data, model, (0.0, 1.0, 0.0), rng, np.zeros((0, 4), np.int64), zeros)
    network = assemble(1, 1, [Unit(LINEAR, [], [0.0])])
    pruning.prune_connections(network, linalg.square(1), 1.0, 1.0, (0.0, 0.0), 0)
    arrays = network.weights, np.zeros(1, np.int64), np.zeros(1, np.int64)
    step = forward_selection.GrowthStep(0, 0, 0.0, 0.0, 0.0, 0.0, 0.0)
    forward_selection.mark_selected_candidates(
        linalg.square(1), np.zeros(1), 0.0, np.ones(1, np.int64), arrays, step, np.zeros(1, np.bool)
    )
    config = candidates.CandidateConfig(0, 0, 1, 1, 1, False, 1.0)
    candidates.propose_units(network, np.zeros((2, 1)), network.sources, config, rng)


if __name__ == "__main__":
    gc.disable()  # collections take 7% of the time, and the process is short-lived
    compile_kernels()
