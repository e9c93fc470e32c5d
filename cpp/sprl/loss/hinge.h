#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sprl/loss/loss.h"

namespace sprl {

// max(0, 1 - y score) with y = -1 or +1, summed over one-versus-rest problems beyond two classes.
// A solver that needs slopes can have the corner replaced by a parabola of width `rounding`.
class HingeLoss final : public SmoothLoss {
 public:
  HingeLoss(Labels labels, Index n_classes, double rounding)
      : labels_(std::move(labels)), n_scores_(score_count(n_classes)), rounding_(rounding) {}

  Index n_rows() const override { return labels_.size(); }
  Index n_scores() const override { return n_scores_; }

  double sign(Index row, Index score) const {
    return labels_[row] == (n_scores_ == 1 ? 1 : score) ? 1 : -1;
  }

  void differentiate(Rows rows, const double* scores, double* out, double* slopes,
                     double* curvatures) const override {
    const Index width = padded_width(n_scores_);
    if (slopes) std::fill_n(slopes, rows.size() * width, 0.0);
    for (Index i = 0; i < rows.size(); ++i) {
      double value = 0, curvature = 0;
      for (Index k = 0; k < n_scores_; ++k) {
        const double y = sign(rows[i], k), shortfall = 1 - y * scores[i * width + k];
        const bool rounded = std::abs(shortfall) < rounding_ / 2;
        const double pull = rounded ? shortfall / rounding_ + 0.5 : shortfall > 0;
        value += rounded ? pull * pull * rounding_ / 2 : pull * shortfall;
        if (rounded) curvature += 1 / (rounding_ * n_scores_);
        if (slopes) slopes[i * width + k] = -y * pull;
      }
      out[i] = value;
      if (slopes) curvatures[i] = curvature;
    }
  }

 private:
  Labels labels_;
  Index n_scores_;
  double rounding_;
};

}  // namespace sprl
