#include "sprl/solver/implicit_matrix.h"

namespace sprl {
namespace {

constexpr int kMostIterations = 5000;
constexpr double kDiagonalShare = 0.1;

}  // namespace

ValueAndSlope ImplicitMatrix::add_rows(Rows rows, const double* changes, const ValueAndSlope& zero,
                                       const Visitor& visit) {
  using Sum = VisitedSum<ColumnSums>;
  const Sum total = design_.sum(rows, 4, Sum{ColumnSums::zero(design_.n_features()), zero},
                                [&](Sum& sum, Block& block, Index position) {
                                  if (visit) visit(sum.visited, block, changes + position);
                                  sum.own.add(block, changes + position);
                                });
  sums_ += total.own;
  return total.visited;
}

Vector ImplicitMatrix::variances(Rows rows) const {
  // sum_j (z_j - mean_j)^2 / diagonal_j, expanded so that sparse rows stay sparse.
  const Index p = design_.n_features();
  const Vector inverse = (centred_diagonal_.array() + ridge_).max(1e-100).inverse();
  Coefs squares(p + 1, 1), products(p + 1, 1);
  squares << inverse, total_ > 0 ? 1 / total_ : 0;
  products << -2 * mean_.cwiseProduct(inverse), mean_.cwiseAbs2().dot(inverse);
  const auto [linear, quadratic] = design_.scores_and_squares(rows, products, squares);
  return linear + quadratic;
}

// Mean field: each direction acts alone, on the share 1 - df / n of the rows that the others leave
// free (Marchenko and Pastur 1967).
double ImplicitMatrix::degrees_of_freedom() const {
  const Eigen::ArrayXd sizes = eigenvalues();
  double low = 0, high = static_cast<double>(std::min(n_active_, design_.n_features()));
  for (int halving = 0; halving < 14 && ridge_ > 0 && high > 0; ++halving) {
    const double guess = (low + high) / 2, free = 1 - guess / n_active_;
    ((free * sizes / (free * sizes + ridge_)).sum() > guess ? low : high) = guess;
  }
  return high;
}

void ImplicitMatrix::factor_centred() {
  const Index p = design_.n_features();
  const Vector& centred = centred_diagonal_ =
      (diagonal().head(p) - total_ * mean_.cwiseAbs2()).cwiseMax(0.0);
  if (ridge_ > 0) {
    // The ridge alone is a large cluster of eigenvalues, which the full diagonal would spread.
    preconditioner_ = (kDiagonalShare * centred.array() + ridge_).inverse();
  } else {  // Only equal entries lead conjugate gradients to the solution of least norm.
    preconditioner_.setConstant(p, centred.sum() > 0 ? p / centred.sum() : 0);
  }
}

void ImplicitMatrix::apply_centred_inverse(Eigen::Ref<Table> v) const {
  if (v.cols() == 1) {
    Eigen::Map<Vector>(v.data(), v.rows()).array() *= preconditioner_.array();
  } else {
    v.array().colwise() *= preconditioner_.array();
  }
}

Coefs ImplicitMatrix::times(Rows active, const Coefs& v) const {
  Coefs product =
      design_.sum<Coefs>(active, 2, Coefs::Zero(v.rows(), 1), [&](Coefs& sum, Block& block, Index) {
        Vector scores(block.rows().size());
        block.scores(v, scores.data());
        for (Index i = 0; i < scores.size(); ++i) scores[i] *= weights_[block.rows()[i]];
        block.accumulate(scores.data(), sum);
      });
  flat(product).head(v.rows() - 1) += ridge_ * flat(v).head(v.rows() - 1);
  return product;
}

bool ImplicitMatrix::solve(Coefs& rhs, double tolerance, Coefs& x) const {
  const RowList active = nonzero_rows(weights_);
  x.setZero(rhs.rows(), 1);
  Coefs direction = precondition(rhs);
  double size = dot(rhs, direction);
  for (int iteration = 0; size > tolerance; ++iteration) {
    if (iteration == kMostIterations) return false;
    const Coefs product = times(active, direction);
    const double curvature = dot(direction, product);
    if (!(curvature > 0)) break;
    x += size / curvature * direction;
    rhs -= size / curvature * product;
    const Coefs next = precondition(rhs);
    const double next_size = dot(rhs, next);
    direction = next + next_size / size * direction;
    size = next_size;
  }
  return true;
}

}  // namespace sprl
