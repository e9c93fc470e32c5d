#pragma once

#include "sprl/loss/hinge.h"
#include "sprl/solver/hinge_problem.h"

namespace sprl {

// Hinge loss, one score at a time, stopped by the duality gap. The duals are kept between solves.
class HingeSolver final : public Solver {
 public:
  HingeSolver(const Design& design, std::shared_ptr<const HingeLoss> loss);

  bool solve(const VectorView& row_weights, const Penalty& penalty) override;
  const Loss& loss() const override { return *loss_; }

 private:
  bool minimise(HingeProblem& problem, Index& n_crossed, double gap);

  std::shared_ptr<const HingeLoss> loss_;
  Eigen::MatrixXd duals_;         // one column a score
  std::vector<Index> n_crossed_;  // rows that crossed each score's margin in the last solve
  Vector row_norms_;              // for coordinate descent
};

}  // namespace sprl
