#pragma once

#include "sprl/loss/squared.h"
#include "sprl/solver/solver.h"

namespace sprl {

// Squared loss. One Newton step from the last solution, reading only the rows that changed.
class RidgeSolver final : public Solver {
 public:
  RidgeSolver(const Design& design, std::shared_ptr<const SquaredLoss> loss)
      : Solver(design, 1), loss_(std::move(loss)), residuals_{0, Coefs::Zero(w_.rows(), 1)} {}

  bool solve(const VectorView& row_weights, const Penalty& penalty) override;
  void read_early(const VectorView& row_weights, Rows range) override;
  const Loss& loss() const override { return *loss_; }
  void restart(const Coefs& w) override {
    Solver::restart(w);
    peak_loss_ = kInfinity;
  }

  // r' D r and Z' D r at the present w, for D = `row_weights`. Also brings `normal` up to D.
  const ValueAndSlope& residual_sums(const VectorView& row_weights);

 private:
  void add_residuals(ValueAndSlope& sum, Block& block, const double* weights) const;
  void recompute_residuals();

  std::shared_ptr<const SquaredLoss> loss_;
  ValueAndSlope residuals_;  // r' D r and Z' D r at w, kept current by updates
  double peak_loss_ = 0;     // the largest r' D r since they were last summed afresh
};

}  // namespace sprl
