#pragma once

#include <functional>

#include "sprl/solver/solver.h"

namespace sprl {

// Weighted sums over rows: the loss, its gradient in w, and its mean second derivative in a score.
struct LossSums {
  ValueAndSlope loss;
  double curvature = 0;

  void operator+=(const LossSums& other) {
    loss += other.loss;
    curvature += other.curvature;
  }
};

using Evaluate = std::function<LossSums(const Coefs&)>;

struct Minimum {
  Coefs w;
  double loss;
  bool converged;
};

// Minimises evaluate(w) + penalty(w) from `w` by L-BFGS. Its first guess at the Hessian is `normal`
// times the mean curvature, so correlated or unscaled columns cost it few extra steps.
Minimum minimise(const Evaluate& evaluate, const Penalty& penalty, NormalMatrix& normal,
                 double total_weight, double tolerance, size_t memory, Coefs w);

}  // namespace sprl
