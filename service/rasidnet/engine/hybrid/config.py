"""The settings, the table of stages and the constants of `hybrid`.

A constant's comment ends with its source. "Tuned" means that it was chosen on the development problems of
`benchmarks.hybrid_tables` and `benchmarks.hybrid_goals`; "0.1.0" that it is carried over from that version.
"""

import enum
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from rasidnet.engine.method import Settings


class HybridSettings(Settings):
    units: Literal["mixed", "product", "sigmoid"] = Field("mixed", description="the kinds of hidden unit")
    candidates: float = Field(1.0, ge=0.05, le=20, description="multiplies the candidates of a growth step")
    connections: bool = Field(True, description="whether growth adds connections as well as units")
    deep: bool = Field(True, description="whether a hidden unit may read other hidden units")
    prune: bool = Field(True, description="whether insignificant connections and units are removed")
    decay: bool = Field(True, description="whether weight decay is applied")
    escape: bool = Field(True, description="whether a stalled search for a goal takes RasID's steps")
    lean: int = Field(4, ge=0, le=1000, description="the maximum number of searches for a short formula")
    restarts: int = Field(7, ge=0, le=10_000, description="the restarts of each stage that aims at a goal")
    members: int = Field(
        5, ge=1, le=32, description="the most networks that a stage averages; 1 returns a single network"
    )
    dense: bool = Field(True, description="whether the linear and the fully connected stages run")
    rules: bool = Field(True, description="whether the stages of boosted rules run")
    laws: bool = Field(True, description="whether a formula with exponents and functions is searched for")
    robust: bool = Field(True, description="whether rows with gross outliers in a target are excluded")
    refit: bool = Field(True, description="whether the returned network trains on the validation rows too")
    sample: int = Field(32_768, ge=32, description="the maximum number of rows that a search uses")
    effort: float = Field(1.0, gt=0, le=1e6, description="multiplies the budget of every search")


@dataclass(frozen=True, kw_only=True)
class GrowthConfig:
    """One kind of structure search. The defaults are the sparse stage's."""

    tanh_count: int = 16  # candidates per step; 0.1.0
    product_count: int = 0
    connection_count: int = 32  # 0.1.0
    product_priority: float = 1.0  # the factor on a product candidate's merit
    is_deep: bool = True  # whether new units and connections may read hidden units
    parameter_price: float = 1.0  # the deviance that a parameter must save
    max_parameters: int = 500  # in addition to those of a linear model; tuned
    budget_factor: float = 1.0
    iterations: int = 6  # of a refit; tuned
    tolerance: float = 0.01  # the relative reduction of the loss that counts as progress; 0.1.0
    stall_limit: int = 3  # steps without progress that end the search; tuned
    is_greedy: bool = False  # whether a step adds one candidate, and is discarded if it does not pay


class Model(enum.Enum):
    """What a stage fits."""

    GOAL_SEARCH = enum.auto()  # unregularised growth, whose networks are used only if they reach the goal
    LINEAR = enum.auto()
    SPARSE = enum.auto()  # regularised growth on each fold
    DENSE = enum.auto()
    RULES = enum.auto()  # boosted trees, which for numbers correct the sparse stage
    FORMULA = enum.auto()  # regularised growth of one small network
    LINEAR_RULES = enum.auto()  # boosted trees that correct the linear stage


@dataclass(frozen=True)
class Stage:
    name: str
    model: Model
    growth: GrowthConfig = GrowthConfig()


_SMALL_SIZE = 32  # with two inputs, the 35 parameters of the 2003 paper's network
_DEEP = GrowthConfig(
    product_count=GrowthConfig.tanh_count,
    parameter_price=0.0,
    budget_factor=24.0,  # tuned
    stall_limit=4,  # 0.1.0
)
_SHALLOW = replace(
    _DEEP,
    product_count=1,  # the 2003 paper's product of all inputs
    product_priority=0.05,  # 0.1.0
    connection_count=0,
    is_deep=False,
    max_parameters=_SMALL_SIZE,
    tolerance=0.05,  # 0.1.0
)
_FORMULA = GrowthConfig(
    tanh_count=8,  # 0.1.0
    product_count=48,  # 0.1.0
    connection_count=8,  # 0.1.0
    parameter_price=2.0,  # Akaike (1974)
    max_parameters=_SMALL_SIZE,
    stall_limit=6,  # 0.1.0
    is_greedy=True,
)
_PRODUCTS = replace(_FORMULA, stall_limit=2 * _DEEP.stall_limit)

STAGES = (
    Stage("shallow", Model.GOAL_SEARCH, _SHALLOW),
    Stage("products", Model.GOAL_SEARCH, _PRODUCTS),
    Stage("deep", Model.GOAL_SEARCH, _DEEP),
    Stage("linear", Model.LINEAR),
    Stage("sparse", Model.SPARSE),
    Stage("dense", Model.DENSE),
    Stage("rules", Model.RULES),
    Stage("formula", Model.FORMULA, _FORMULA),
    Stage("linear_rules", Model.LINEAR_RULES),
)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The constants that all stages share."""

    # Selection
    fold_count: int = 5  # Kohavi (1995)
    held_out_rows: int = 1000  # enough to know a mean squared error to ±4.5%; twice as many for classes
    size_price: float = 2e-6  # the relative reduction of the loss that a parameter must bring; tuned
    # Deviance per unit of the sum of a blend's squared shares, for numbers and for classes; tuned
    concentration_prices: tuple[float, float] = (5.0, 15.0)
    calibration_price: float = 20.0  # deviance per squared change in the scale of the logits; tuned
    variance_fraction: float = 0.3  # of a network's generalisation gap, which averaging removes; tuned
    poor_loss_ratio: float = 1.5  # a model whose loss exceeds the best by this factor is far behind; tuned
    unexplained_fraction: float = 0.9  # of the constant's loss: a linear model above it finds nothing; tuned
    # Growth
    # The multiplications of one search: a minimum, plus a multiple of rows × observations, since more rows
    # support a larger network.
    min_budget: float = 6e7  # tuned
    budget_growth: float = 10.0  # tuned
    min_step: int = 6  # parameters added per step; 0.1.0
    step_fraction: float = 0.4  # of the present size, added per step; 0.1.0
    fan_in: int = 12  # 0.1.0
    max_degree: int = 8  # a higher power of the inputs explodes on the first unusual row; 0.1.0
    max_weight_norm: float = 2.0  # of a new tanh unit, whose minimum is the reciprocal; 0.1.0
    free_input_count: float = 3.0  # an input costs as much as log(inputs / this) parameters; tuned
    sample_tiles: int = 16  # on which candidates are positioned; 0.1.0
    prune_ratio: float = 0.85  # a step that multiplies the loss by less is not followed by pruning; 0.1.0
    perturbation: float = 0.1  # the mean step after the first stall; 0.1.0
    selection_damping: float = 3e-3  # as a fraction of the loss; 0.1.0
    # Levenberg–Marquardt and the evidence
    continue_ratio: float = 0.6  # a refit that multiplies the loss by less is continued; 0.1.0
    iteration_factor: int = 4  # for a fit below min_single_loss, and for the only fold of a table; tuned
    damping: float = 0.03  # initial, as a fraction of the loss; 0.1.0
    max_precision: float = 10.0  # of the weights' prior; unregularised fits use the reciprocal; 0.1.0
    min_single_loss: float = 1e-4  # 100 times the float32 jitter of JᵀJ; a closer fit uses float64
    # Linear and fully connected networks
    dense_width: int = 32  # tuned
    dense_parameters: int = 2500  # in the hidden layer and its outgoing connections; tuned
    dense_bias: float = -1.5  # initial; a tanh unit then resembles a rectifier; tuned
    dense_iterations: int = 20  # of L-BFGS, per value of the decay; tuned
    dense_tolerance: float = 2e-3  # tuned
    input_scale: float = 2.0  # the hidden layer reads input_scale × tanh(x / input_scale); tuned
    decay_step: float = 4.0  # the ratio of consecutive values of the decay; tuned
    # Rules
    rule_parameter_fraction: float = 0.7  # of the parameter limit; tuned
    total_learning_rate: float = 30.0  # the learning rate times the maximum number of trees; tuned
    leaf_counts: tuple[int, int] = (8, 32)  # the range; tuned
    rows_per_leaf: int = 40  # and per output; tuned
    leaf_ridge: float = 3.0  # in rows; CatBoost's default
    input_retention: float = 0.75  # the probability that the next tree reads a used input; tuned
    final_tree_factor: int = 2  # the returned model has up to this many times the trees of a fold; tuned
    # Rules on the linear stage need both of these. The ratios are to the loss of the rules stage; tuned
    min_sparse_loss_ratio: float = 1.05
    max_linear_loss_ratio: float = 8.0
    # Outliers: 5 times the 95% quantile is 10 standard deviations of normal noise.
    outlier_quantile: float = 0.95
    outlier_ratio: float = 5.0
    outlier_rounds: int = 3  # each can uncover outliers that larger ones had hidden; tuned


CONFIG = Config()
