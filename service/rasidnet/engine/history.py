"""A run's history: a structured array of bounded length, stored as raw bytes."""

import enum

import numpy as np


class Event(enum.IntEnum):
    """The reason that a history point was recorded."""

    NONE = 0  # a sample of the learning curve
    UNIT = 1  # a unit was accepted
    LAYER = 2  # a unit was accepted in a new layer
    UNIT_REJECTED = 3  # a unit was rejected after its trial period
    LAYER_REJECTED = 4  # a new layer was rejected after its trial period
    PRUNED = 5  # connections or units were removed
    ESCAPE = 6  # the weights were perturbed to leave a local minimum
    END = 7  # the network that the run returned


POINT = np.dtype(
    [
        ("iteration", "<i8"),
        ("evaluations", "<i8"),
        ("arv", "<f8"),  # on the training rows
        ("cpu_seconds", "<f4"),
        ("parameters", "<u2"),
        ("event", "u1"),
        ("layer", "u1"),  # the hidden layer that the event concerns, from 1; 0 if none
    ]
)

# The history always contains the first point at or below each threshold. The values are parsed from
# decimal strings because the result of `pow` depends on the platform.
ARV_THRESHOLDS = np.array(
    [
        float(f"{step}e-{decade}")
        for decade in range(2, 14)
        for step in (100, 80, 60, 50, 40, 30, 25, 20, 15, 12)
    ]
)
