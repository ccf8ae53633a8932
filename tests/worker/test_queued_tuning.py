"""A tuning study whose rounds are trained by a worker."""

from rasidnet.experiments.tuning.study import MIN_BUDGET


def test_queued_study_has_the_result_of_the_local_study(cluster, cli, in_process_pool):
    cluster.start_worker()
    arguments = ("tune", "parity-4", "--method", "rasid", "--set", "iterations=20", "--json")
    arguments += ("--search", "spread=0.05:2:log", "--objective", "error", "--budget", MIN_BUDGET)
    queued = cli(*arguments, "--queue", *cluster.urls).json()
    local = cli(*arguments, "--db", "local.db").json()
    for key in "best", "importance", "runs", "verdict":
        assert queued[key] == local[key]
    assert {status.mode for status in cluster.client.jobs()} == {"queued"}
