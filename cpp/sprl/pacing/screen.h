#pragma once

#include <cmath>

#include "sprl/matrix/design.h"

namespace sprl {

// Spares squared loss most dot products. A residual moves by at most |z| times the length of w's
// path since it was computed, so a row far from the threshold cannot have crossed it. Both lengths
// are taken with every column at unit size, which keeps the bound tight for any units.
class Screen {
 public:
  explicit Screen(const Design& design)
      : sizes_(design.n_features() + 1), rows_(design.n_rows(), 3) {
    sizes_ << design.coordinates().sizes, 1;
    // A column of size 0 can be nonzero only in rows of weight 0, which have to be bounded too.
    sizes_ = (sizes_.array() > 1e-150).select(sizes_, 1);
    inverse_squares_ = sizes_.cwiseAbs2().cwiseInverse();
  }

  // Call before each round of selection. Returns false if no residual is known yet.
  bool move_to(const Coefs& w) {
    const bool known = last_w_.size() > 0;
    if (known) {
      const double step = (flat(w) - last_w_).cwiseProduct(sizes_).norm();
      if (step > 0)
        path_ = (path_ + step) * (1 + 1e-12) + 1e-14 * last_w_.cwiseProduct(sizes_).norm();
    }
    last_w_ = flat(w);
    return known;
  }

  // Call once for each row, as the last use of a block of consecutive rows.
  void measure(Block& block) {
    auto norms = rows_.col(kNorm).segment(block.rows()[0], block.rows().size());
    block.square();
    block.scores(inverse_squares_, norms.data());
    norms = norms.sqrt();
  }

  void record(Index row, double loss) {
    rows_(row, kResidual) = std::sqrt(loss);
    rows_(row, kPath) = path_;
  }

  // Whether the row's loss may now be on the other side of radius^2 than `selected` says.
  bool in_doubt(Index row, double radius, bool selected) const {
    const double drift = rows_(row, kNorm) * (path_ - rows_(row, kPath)) + 1e-12 * radius;
    const double room = radius - rows_(row, kResidual);
    return !((2.0 * selected - 1) * room > drift);
  }

 private:
  enum Column { kNorm, kResidual, kPath };

  Vector sizes_;
  Coefs inverse_squares_;
  Eigen::ArrayX3d rows_;
  Vector last_w_;
  double path_ = 0;
};

}  // namespace sprl
