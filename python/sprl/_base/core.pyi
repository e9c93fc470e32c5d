"""The compiled core. The headers under cpp/sprl give each contract.

Weights have a line for each feature, then one for the intercept, and a column for each score.
"""

from collections.abc import Callable

from sprl._base.types import Array, Flags, Floats, Positions

class Matrix:
    n_rows: int
    n_features: int
    n_stored: float
    sparse: bool
    def has_duplicates(self) -> bool: ...

def dense(x: Array, on_disk: bool = False) -> Matrix: ...
def columns(arrays: list[Array], n_rows: int) -> Matrix: ...
def csr(
    values: Array, columns: Array, row_starts: Array, n_rows: int, n_features: int
) -> Matrix: ...
def suits_gram(n_rows: float, n_features: float, n_stored: float) -> bool: ...

class Design:
    n_rows: int
    n_features: int
    uses_gram: bool
    coordinates: tuple[Floats, Floats, Floats, bool]
    def __init__(self, x: Matrix, n_threads: int) -> None: ...
    def choose_pivots(self, row_weights: Floats, intercept: bool, standardize: bool) -> None: ...
    def measure(self, weights: Floats, rows: Positions | None = None) -> Floats: ...
    def scale(self, sums: Floats, total_weight: float, standardize: bool) -> None: ...
    def find_bad_cell(self) -> None: ...
    def scores(self, w: Floats, rows: Positions | None = None, squared: bool = False) -> Floats: ...
    def scores_and_squares(self, w: Floats, v: Floats) -> tuple[Floats, Floats]: ...
    def accumulate(self, factors: Floats, rows: Positions | None = None) -> Floats: ...
    def set_spectrum(self, directions: Floats, eigenvalues: Floats, squares: Floats) -> None: ...
    def spans(self, rows: Positions) -> Floats: ...
    def gather(self, rows: Positions) -> Floats: ...

def winners(scores: Floats) -> Array: ...

class ProbabilityLoss: ...
class CrossEntropy(ProbabilityLoss): ...
class MeanAbsoluteError(ProbabilityLoss): ...

class GeneralisedCrossEntropy(ProbabilityLoss):
    def __init__(self, power: float) -> None: ...

class SymmetricCrossEntropy(ProbabilityLoss):
    def __init__(self, a: float, b: float, log_zero: float) -> None: ...

class LabelModel:
    def __init__(self, transition: Floats | None = None, mixing: Floats | None = None) -> None: ...

class Loss:
    def values(self, scores: Floats, n_threads: int = 1) -> Floats: ...
    def differentiate(
        self, scores: Floats, n_threads: int = 1
    ) -> tuple[Floats, Floats, Floats]: ...

class SquaredLoss(Loss):
    def __init__(self, y: Floats) -> None: ...

class HingeLoss(Loss):
    def __init__(self, labels: Array, n_classes: int, rounding: float) -> None: ...

class SoftmaxLoss(Loss):
    def __init__(
        self,
        f: ProbabilityLoss,
        labels: Array,
        n_classes: int,
        clean: Flags,
        for_clean: LabelModel,
        for_noisy: LabelModel,
    ) -> None: ...

class Penalty:
    def __init__(self, alpha: float, theta: float, anchor: Floats | None) -> None: ...
    def value(self, w: Floats, /) -> float: ...
    def half_gradient(self, w: Floats, /) -> Floats: ...

class NormalMatrix:
    sums: Floats
    def __init__(self, design: Design) -> None: ...
    def reweight(self, weights: Floats) -> None: ...
    def factor(self, ridge: float, slack: float = 1) -> None: ...
    @property
    def ridge(self) -> float: ...
    def times_inverse_root(self, v: Floats) -> Floats: ...
    def precondition(self, v: Floats) -> Floats: ...
    def variances(self, rows: Positions | None = None) -> Floats: ...
    def diagonal_variances(self) -> Floats: ...
    def degrees_of_freedom(self) -> float: ...

def minimise(
    evaluate: Callable[[Floats], tuple[float, Floats, float]],
    penalty: Penalty,
    normal: NormalMatrix,
    total_weight: float,
    tolerance: float,
    start: Floats,
    sample: Callable[[Floats], tuple[float, Floats, float]] | None,
) -> tuple[Floats, float, bool]: ...
def label_surprises(
    logits: Floats, labels: Array, transition: Floats, n_threads: int
) -> Floats: ...
def suits_sample(n_rows: float, n_features: float, n_scores: float) -> bool: ...
def sample_weights(row_weights: Floats) -> Floats: ...

class Solver:
    coefs: Floats
    tolerance: float
    total_loss: float
    normal: NormalMatrix
    def solve(self, row_weights: Floats, penalty: Penalty) -> bool: ...

class RidgeSolver(Solver):
    def __init__(self, design: Design, loss: Loss) -> None: ...
    def residual_sums(self, row_weights: Floats) -> tuple[float, Floats]: ...

class HingeSolver(Solver):
    def __init__(self, design: Design, loss: Loss) -> None: ...

class SmoothSolver(Solver):
    uses_sample: bool
    is_rough: bool
    def __init__(self, design: Design, loss: Loss) -> None: ...
    def set_loss(self, loss: Loss) -> None: ...
    def evaluate(self, row_weights: Floats, w: Floats) -> tuple[float, Floats, float]: ...

class PacedModel:
    def select(self, threshold: float) -> int: ...
    def refit(self) -> bool: ...
    def objective(self, threshold: float) -> float: ...

class LinearModel(PacedModel):
    selected: Flags
    row_weights: Floats
    def __init__(
        self,
        solver: Solver,
        clean: Flags,
        barred: Flags,
        sample_weights: Floats,
        penalty: Penalty,
    ) -> None: ...
    def start_from_clean_rows(self) -> None: ...
    def mask_term(self, threshold: float) -> float: ...

class Options:
    def __init__(
        self, lambda_init: float, lambda_max: float, mu: float, tol: float, max_iter: int
    ) -> None: ...

class Summary:
    objective: list[float]
    threshold: list[float]
    n_selected: list[int]
    out_of_passes: bool
    converged: bool

def pace(model: PacedModel, options: Options, on_pass: Callable[[], object]) -> Summary: ...

class LabelLikelihood:
    def __init__(
        self,
        scores: Floats,
        offset: Floats,
        labels: Array,
        clean: Flags,
        weights: Floats,
        counts: Floats,
        pooling: float,
        centre: Floats,
        precision: Floats,
    ) -> None: ...
    def maximise(self, start: Floats, steps: Floats, n_threads: int) -> Floats: ...

class LabelMixture:
    def __init__(
        self,
        label_median: float,
        spread_below: float,
        spread_above: float,
        least_scale: float,
        prediction_centre: float,
        prediction_spread: float,
    ) -> None: ...
    def components(
        self, labels: Floats, predictions: Floats, variances: Floats, parameters: Floats
    ) -> Floats: ...
    def chances_of_wrong(
        self,
        labels: Floats,
        predictions: Floats,
        variances: Floats,
        centre: float,
        spread: float,
        parameters: Floats,
        masses: Floats,
        n_threads: int,
    ) -> Floats: ...
    def maximise(
        self,
        labels: Floats,
        predictions: Floats,
        variances: Floats,
        weights: Floats,
        doubts: Floats,
        start: Floats,
        centre: Floats,
        precision: Floats,
    ) -> Floats: ...

def majority(starts: Positions, sources: Array, values: Floats, n_classes: int) -> Array: ...
def add_log_likelihoods(
    starts: Positions, sources: Array, values: Floats, table: Floats, n_threads: int
) -> Floats: ...
def expected_counts(
    starts: Positions,
    sources: Array,
    values: Floats,
    table: Floats,
    log_priors: Floats,
    weights: Floats,
    n_threads: int,
) -> Floats: ...
def pool(
    starts: Positions,
    sources: Array,
    values: Floats,
    lines: Floats,
    truths: Floats,
    degrees_of_freedom: float,
    n_threads: int,
) -> tuple[Floats, Floats, Floats]: ...
