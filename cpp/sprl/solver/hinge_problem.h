#pragma once

#include "sprl/solver/solver.h"

namespace sprl {

// One two-class hinge problem over the rows of nonzero weight, and a primal-dual point on it:
//
//   primal  P(w, b) = sum_i cap_i max(0, 1 - y_i (z_i.w + b)) + ridge |w - centre|^2
//   dual    D(a)    = sum_i a_i - u.centre - |u|^2 / (4 ridge),  u = sum_i a_i y_i z_i,
//
// with 0 <= a_i <= cap_i, and sum_i a_i y_i = 0 if there is an intercept.
struct HingeProblem {
  const Design& design;
  const RowList& rows;
  Vector caps;
  Vector signs;
  double ridge;
  Coefs centre;

  Coefs w;
  Vector duals;
  Vector shortfalls = {};  // 1 - y_i (z_i.w + b), as of `update_shortfalls`

  Index size() const { return caps.size(); }
  void update_shortfalls();
  double loss() const { return caps.dot(shortfalls.cwiseMax(0.0)); }
  double primal() const;

  // sum_i amounts_i y_i z_i, reading only the rows whose amount is not zero.
  Coefs combine(const Vector& amounts) const;

  // Whether P - D, at a feasible point near `duals`, is within `share` of P.
  bool gap_is_within(double share) const;
};

}  // namespace sprl
