#include "sprl/solver/ridge.h"

#include <cmath>

#include "sprl/base/errors.h"

namespace sprl {
namespace {

constexpr double kLeastLossShare = 1e-5;  // below this share of its peak, a sum has lost digits
constexpr int kMostRefinements = 40;

}  // namespace

void RidgeSolver::add_residuals(ValueAndSlope& sum, Block& block, const double* weights) const {
  Vector factors(block.rows().size());
  block.scores(w_, factors.data());
  double loss = 0;
  for (Index i = 0; i < factors.size(); ++i) {
    const double residual = loss_->residual(block.rows()[i], factors[i]);
    factors[i] = weights[i] * residual;
    loss += factors[i] * residual;
  }
  sum.value += loss;
  block.accumulate(factors.data(), sum.slope);
}

void RidgeSolver::recompute_residuals() {
  const RowList active = nonzero_rows(normal_->weights());
  const Vector weights = normal_->weights()(active);
  residuals_ = design_.sum(active, 2, ValueAndSlope{0, Coefs::Zero(w_.rows(), 1)},
                           [&](ValueAndSlope& sum, Block& block, Index position) {
                             add_residuals(sum, block, &weights[position]);
                           });
  peak_loss_ = residuals_.value;
}

void RidgeSolver::read_early(const VectorView& row_weights, Rows range) {
  normal_->reweight(row_weights, range, &residuals_,
                    [&](ValueAndSlope& sum, Block& block, const double* changes) {
                      add_residuals(sum, block, changes);
                    });
  peak_loss_ = std::max(peak_loss_, residuals_.value);
  if (!(residuals_.value >= kLeastLossShare * peak_loss_)) recompute_residuals();
}

const ValueAndSlope& RidgeSolver::residual_sums(const VectorView& row_weights) {
  read_early(row_weights, design_.all_rows());
  return residuals_;
}

bool RidgeSolver::solve(const VectorView& row_weights, const Penalty& penalty) {
  residual_sums(row_weights);
  normal_->factor(penalty.ridge());
  const auto objective = [&] { return residuals_.value + penalty.value(w_); };
  const auto has_lost_digits = [&] { return !(objective() >= kLeastLossShare * peak_loss_); };

  // Without a penalty, steps from fresh residuals win back the digits that squaring Z loses.
  const int least_rounds = penalty.ridge() > 0 ? 1 : 3;
  bool converged = true;
  for (int round = 0; round < least_rounds || (round < kMostRefinements && has_lost_digits());
       ++round) {
    if (round > 0) recompute_residuals();
    require(std::isfinite(objective()), "y is too large: its squared errors overflow");
    Coefs remainder = residuals_.slope - penalty.half_gradient(w_), step;
    converged = normal_->solve(remainder, tolerance * objective(), step);
    w_ += step;
    const Coefs slope = remainder + penalty.half_gradient(w_);
    residuals_.value = std::max(0.0, residuals_.value - dot(step, residuals_.slope + slope));
    residuals_.slope = slope;
  }
  total_loss_ = residuals_.value;
  return converged;
}

}  // namespace sprl
