"""The CPU time of one RasID iteration on gabor's 256 rows, against another release and a NumPy loop.

Every contender continues from the same networks with its default settings, in turns, and the best of the
repeats is reported. `--baseline` is the Python interpreter of an environment with another rasidnet release,
in which this file runs with `--serve`. The NumPy loop does the same work, vectorised over rows, on 2:6:2:1.
Run: python -m benchmarks.rasid_iteration --baseline PYTHON
"""

import argparse
import math
import subprocess
import sys
import time
from collections import deque
from unittest import mock

import numpy as np

import rasidnet
from rasidnet.engine.network import from_bytes
from rasidnet.engine.optimisers.rasid import PAPER

DRAW_BLOCK = 256
NUMPY_ITERATIONS = 2000
NO_EARLY_STOPPING = {"goal": "none", "validation_fraction": 0.0}


class NumpyNetwork:
    """2:6:2:1 with a tanh output. `x` is (2, rows); weights are in the engine's order."""

    def __init__(self, x, y):
        self.x, self.y, self.scale = x, y, 1 / (len(y) * y.var())

    def compute_arv(self, w):
        a, b = w[:24].reshape(6, 4), w[24:40].reshape(2, 8)
        f0, f1 = self.x[0] - a[:, :1], self.x[1] - a[:, 1:2]
        p1 = f0 * f1
        factors = (a[:, 2:3] * p1 + a[:, 3:]) - b[:, :6, None]
        p2 = factors.prod(axis=1)
        h2 = b[:, 6:7] * p2 + b[:, 7:]
        out = np.tanh(w[40:42] @ h2 + w[42])
        error = out - self.y
        self.last = w, a, b, f0, f1, p1, factors, p2, h2, out, error
        return error @ error * self.scale

    def compute_gradient(self):
        """At the weights last given to `compute_arv`, up to a positive factor: eq. 9 needs only signs."""
        w, a, b, f0, f1, p1, factors, p2, h2, out, error = self.last
        g = np.empty(43)
        ga, gb = g[:24].reshape(6, 4), g[24:40].reshape(2, 8)
        d = error * (1 - out * out)
        g[40:42], g[42] = h2 @ d, d.sum()
        dp = w[40:42, None] * d * p2
        gb[:, 6], gb[:, 7] = dp.sum(axis=1), w[40:42] * g[42]
        by_factor = (dp * b[:, 6:7])[:, None] / factors
        gb[:, :6] = -by_factor.sum(axis=2)
        d1 = by_factor[0] + by_factor[1]
        ga[:, 0], ga[:, 1] = -a[:, 2] * np.vecdot(d1, f1), -a[:, 2] * np.vecdot(d1, f0)
        ga[:, 2], ga[:, 3] = np.vecdot(d1, p1), -(gb[0, :6] + gb[1, :6])
        return g


def run_numpy_search(network, w, iterations, c=PAPER):
    """Returns the ARV reached and the number of successes."""
    rng, q, recent = np.random.default_rng(0), np.full(len(w), 0.5), deque(maxlen=c.window)
    best, phi, index, successes = network.compute_arv(w), c.phi_0, c.i_0, 0
    for i in range(iterations):
        if i % DRAW_BLOCK == 0:
            sides, sizes = rng.random((DRAW_BLOCK, len(w))), rng.standard_exponential((DRAW_BLOCK, len(w)))
        beta = c.beta_min + (c.beta_max - c.beta_min) * math.exp(-phi * index)
        trial = w + np.copysign(sizes[i % DRAW_BLOCK], q - sides[i % DRAW_BLOCK]) / beta
        trial_arv = network.compute_arv(trial)
        success = bool(trial_arv < best)
        if success:
            w, best, successes = trial, trial_arv, successes + 1
            q = c.alpha * q + (1 - c.alpha) * (network.compute_gradient() < 0)
        recent.append(success)
        if phi > c.phi_min:
            ratio = sum(recent) / len(recent)
            phi = min(phi * c.c_i, c.phi_max) if ratio > c.p_0 else phi * c.c_d if ratio < c.p_0 else phi
        else:
            index = max(index - c.delta_i1, 0) if success else index + c.delta_i2
            if index > c.i_max:
                phi, index = c.phi_0, c.i_0
    return best, successes


def measure_iteration(network, iterations):
    """Return the CPU seconds per iteration of a whole run that starts from `network`."""
    settings = {"architecture": "2:1:1", "iterations": iterations}
    with mock.patch("rasidnet.engine.layered.build", return_value=network):
        run = rasidnet.train("gabor", settings=settings, **NO_EARLY_STOPPING).run
    return run.cpu_seconds / run.iterations


def measure_baseline_iteration(process, network, iterations):
    print(network.to_bytes().hex(), iterations, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def serve_measurements():
    for line in sys.stdin:
        packed, iterations = line.split()
        print(measure_iteration(from_bytes(bytes.fromhex(packed)), int(iterations)), flush=True)


@np.errstate(all="ignore")
def measure_numpy_iteration(network):
    x = np.array(np.meshgrid(*[np.linspace(-0.5, 0.5, 16)] * 2)).reshape(2, -1)
    y = np.exp(-2 * np.square(x).sum(axis=0)) * np.cos(2 * np.pi * x.sum(axis=0)) * 2 / np.pi
    peer, started = NumpyNetwork(x / x.std(), y), time.thread_time()
    run_numpy_search(peer, network.weights, NUMPY_ITERATIONS)
    return (time.thread_time() - started) / NUMPY_ITERATIONS


def train_initial_networks():
    """Return (label, network, iterations to time) for each case."""

    def train_network(**settings):
        return rasidnet.train("gabor", settings=settings, **NO_EARLY_STOPPING).network

    return [
        ("random weights", train_network(architecture="2:6:2:1", iterations=1), 5000),
        ("after 20,000 iterations", train_network(architecture="2:6:2:1", iterations=20_000), 20_000),
        ("grown for 40,000 iterations", train_network(iterations=40_000), 10_000),
        ("grown, accepting any gain", train_network(iterations=150_000, min_gain=0.0), 10_000),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", metavar="PYTHON", default=sys.executable)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve_measurements()
        return

    print("| network | state | parameters | µs | baseline µs | ratio | NumPy µs |\n" + "|---" * 7 + "|")
    command = [arguments.baseline, "-P", __file__, "--serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as baseline:
        for label, network, iterations in train_initial_networks():
            architecture = network.format_architecture()
            timings = [
                (
                    measure_iteration(network, iterations),
                    measure_baseline_iteration(baseline, network, iterations),
                    measure_numpy_iteration(network) if architecture == "2:6:2:1" else math.nan,
                )
                for _ in range(arguments.repeats)
            ]
            current, previous, peer = np.min(timings, axis=0) * 1e6
            print(
                f"| {architecture} | {label} | {network.parameters} | {current:.2f} | {previous:.2f} "
                f"| {previous / current:.1f} | {peer:.0f} |"
            )


if __name__ == "__main__":
    main()
