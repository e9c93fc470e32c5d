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

 private:
  Minimum solve_from_sample(const Evaluate& all_rows, const VectorView& row_weights,
                            const Penalty& penalty);

  std::shared_ptr<const SmoothLoss> loss_;
};

}  // namespace sprl
