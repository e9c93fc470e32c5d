#pragma once

#include <utility>

#include "sprl/loss/loss.h"

namespace sprl {

// (y - score)^2
class SquaredLoss final : public SmoothLoss {
 public:
  explicit SquaredLoss(Vector y) : y_(std::move(y)) {}

  Index n_rows() const override { return y_.size(); }
  Index n_scores() const override { return 1; }
  bool is_squared_distance() const override { return true; }
  double residual(Index row, double score) const { return y_[row] - score; }

  void differentiate(Rows rows, const double* scores, double* out, double* slopes,
                     double* curvatures) const override {
    for (Index i = 0; i < rows.size(); ++i) {
      const double error = residual(rows[i], scores[i]);
      out[i] = error * error;
      if (!slopes) continue;
      slopes[i] = -2 * error;
      curvatures[i] = 2;
    }
  }

 private:
  Vector y_;
};

}  // namespace sprl
