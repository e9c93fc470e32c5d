#pragma once

#include "sprl/base/types.h"

namespace sprl {

// The loss of each row, given its scores. A loss holds the labels and never sees X.
class Loss {
 public:
  virtual ~Loss() = default;

  virtual Index n_rows() const = 0;
  virtual Index n_scores() const = 0;

  // `scores` has one line of `padded_width(n_scores())` for each of `rows`.
  virtual void values(Rows rows, const double* scores, double* out) const = 0;

  // Whether the loss's square root moves no faster than the score, which screening relies on.
  virtual bool is_squared_distance() const { return false; }
};

class SmoothLoss : public Loss {
 public:
  // Writes the values, and unless `slopes` is null also the derivatives in the scores (laid out as
  // `scores` is) and the mean eigenvalue of each row's Hessian.
  virtual void differentiate(Rows rows, const double* scores, double* values, double* slopes,
                             double* curvatures) const = 0;

  void values(Rows rows, const double* scores, double* out) const final {
    differentiate(rows, scores, out, nullptr, nullptr);
  }
};

}  // namespace sprl
