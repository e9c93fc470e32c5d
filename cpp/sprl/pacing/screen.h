#pragma once

#include <cmath>

#include "sprl/matrix/design.h"

namespace sprl {

// Spares squared loss most dot products. A residual moves by at most |z| times the length of w's
// path since it was computed, so a row far from the threshold cannot have crossed it. Both lengths
// are taken with every column at unit size, which keeps the bound tight for any units.
//
// With side = +1 for a selected row and -1 for a rejected one, a row is certain to stay while
//   side * radius - |z| * path  >  side * |residual| - |z| * path_then,
// so it needs two numbers: side * |z|, and the right-hand side.
class Screen {
 public:
  static constexpr Index kChunk = 4096;  // the most rows for `find_doubtful`

  explicit Screen(const Design& design);

  // Call before each round of selection. Returns false if no residual is known yet.
  bool move_to(const Coefs& w, double threshold);

  // Call once for each row before `record`, as the last use of a block of consecutive rows.
  // Throws BadCell if one of them has no finite length.
  void measure(Block& block);

  void record(Index row, double loss, bool selected) {
    const double side = 2.0 * selected - 1, norm = std::abs(signed_norms_[row]);
    signed_norms_[row] = side * norm;
    bounds_[row] = side * std::sqrt(loss) - norm * path_;
  }

  // Lists the rows of a range whose loss may have crossed the threshold, and returns their number.
  Index find_doubtful(Index first, Index size, Index* rows) const;

  // Sees that the reserve holds every doubtful row, or returns false if they are too many. It fills
  // any room left with the rows that should be in doubt soonest.
  bool hold_doubtful(Reserve& reserve) const;

 private:
  const Design& design_;
  Vector sizes_;
  Coefs inverse_squares_;
  Vector signed_norms_;
  Vector bounds_;
  Vector last_w_;
  double path_ = 0;
  double radius_ = 0;
  double path_step_ = 0;  // in the last move
  double radius_step_ = 0;
};

}  // namespace sprl
