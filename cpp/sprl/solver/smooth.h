#pragma once

#include "sprl/solver/penalised.h"

namespace sprl {

// Any smooth loss, by L-BFGS.
class SmoothSolver final : public Solver {
 public:
  SmoothSolver(const Design& design, std::shared_ptr<const SmoothLoss> loss)
      : Solver(design, loss->n_scores()), loss_(std::move(loss)) {}

  bool solve(const VectorView& row_weights, const Penalty& penalty) override;
  const Loss& loss() const override { return *loss_; }

  // The new loss must have as many scores.
  void set_loss(std::shared_ptr<const SmoothLoss> loss) { loss_ = std::move(loss); }

  LossSums evaluate(Rows rows, const VectorView& row_weights, const Coefs& w);

  // Whether a solve starts on a sample. It then leaves `normal` as it was.
  bool uses_sample = false;

  // Whether `normal`, which must then be a Gram matrix, may be a rough estimate. The minimum is the
  // same, provided that the penalty makes it unique.
  bool is_rough = false;

 private:
  Minimum solve_from_sample(const Evaluate& all_rows, const VectorView& row_weights,
                            const Penalty& penalty);

  std::shared_ptr<const SmoothLoss> loss_;
  double rough_weight_ = 0;  // The total weight of the rows that the rough estimate stands for.
};

}  // namespace sprl
