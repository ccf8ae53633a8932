"""The effect of product units: `hybrid` against `units=sigmoid`, with no goal and the same budgets.

Median test ARV on the built-in functions, exact and with noise of 0.25, a new sample for each seed. A tuned
MLP, gradient boosting and a Gaussian process get the same rows. Run: python -m benchmarks.hybrid_products
"""

import argparse

from benchmarks import peers, trials
from benchmarks.trials import compute_medians, run_hybrid
from rasidnet.engine.methods.hybrid import HybridSettings

NOISE = 0.25
TUNING_SAMPLES = 2


def compare_on_problem(name: str, noise: float, seeds: range, peer_seeds: range) -> None:
    problems = {seed: trials.make_no_goal_problem(name, noise, seed) for seed in seeds}
    mixed, sigmoid = (
        compute_medians([run_hybrid(problems[seed], seed, settings) for seed in seeds])
        for settings in (HybridSettings(), HybridSettings(units="sigmoid"))
    )
    others = []
    for tune in (peers.tune_mlp, peers.tune_boosting, peers.tune_process) if peer_seeds else ():
        create_model, _ = tune(
            [trials.make_no_goal_problem(name, noise, draw) for draw in range(TUNING_SAMPLES)]
        )
        others.append(
            compute_medians(
                [peers.run_peer(problems[seed], seed, create_model) for seed in peer_seeds]
            ).test_arv
        )
    trials.print_row(
        *(name, noise, mixed.test_arv, sigmoid.test_arv, mixed.test_arv / sigmoid.test_arv),
        f"{mixed.parameters:.0f} / {sigmoid.parameters:.0f}",
        f"{1000 * mixed.seconds:.0f} / {1000 * sigmoid.seconds:.0f}",
        *others,
    )


def run_benchmark() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    seeds = range(trials.FIRST_SEED, trials.FIRST_SEED + args.seeds)
    trials.warm_up()
    titles = ["problem", "noise", "hybrid", "units=sigmoid", "ratio", "parameters", "CPU ms"]
    trials.print_header(*titles, *[] if args.no_peers else ["MLP", "boosting", "Gaussian process"])
    for noise, names in (NOISE, trials.HWANG), (0.0, [*trials.HWANG, "gabor"]):
        for name in names:
            compare_on_problem(name, noise, seeds, range(0) if args.no_peers else seeds)


if __name__ == "__main__":
    run_benchmark()
