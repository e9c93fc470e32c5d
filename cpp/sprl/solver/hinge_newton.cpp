#include "sprl/solver/hinge_newton.h"

#include <algorithm>
#include <cmath>

namespace sprl {
namespace {

constexpr int kMostRounds = 60;
constexpr int kMostNewtonSteps = 100;
constexpr double kMostSharpness = 1e7;

// The rounded hinge of row i has slope clip(dual_i + sharpness cap_i shortfall_i, 0, cap_i).
class RoundedHinge {
 public:
  RoundedHinge(const HingeProblem& problem, double sharpness)
      : problem_(problem), sharpness_(sharpness) {}

  auto slopes(const Vector& shortfalls) const {
    const auto caps = problem_.caps.array();
    return (problem_.duals.array() + sharpness_ * caps * shortfalls.array()).max(0.0).min(caps);
  }

  // The t that minimises the objective along shortfalls - t * rates, given the penalty's first and
  // second derivatives in t. The derivative is piecewise linear and rising.
  double line_minimum(const Vector& rates, double penalty_slope, double penalty_curvature,
                      double first_slope) const {
    double low = 0, high = kInfinity, low_slope = first_slope, high_slope = 0, t = 1;
    Vector shortfalls(rates.size());
    for (int trial = 0; trial < 60; ++trial) {
      shortfalls = problem_.shortfalls - t * rates;
      const double slope =
          penalty_slope + t * penalty_curvature - (slopes(shortfalls) * rates.array()).sum();
      if (std::abs(slope) <= -0.02 * first_slope) return t;
      (slope < 0 ? low : high) = t;
      (slope < 0 ? low_slope : high_slope) = slope;
      // The secant creeps where the derivative is nearly a step, so later trials also just cut.
      double share = std::clamp(low_slope / (low_slope - high_slope), 0.1, 0.9);
      if (trial % 2 == 1 && trial > 1) share = low > 0 ? 0.5 : 0.01;
      t = std::isinf(high) ? 3 * t : low + share * (high - low);
    }
    return low;
  }

 private:
  const HingeProblem& problem_;
  double sharpness_;
};

}  // namespace

bool refine_by_newton(HingeProblem& problem, NormalMatrix& normal, double gap) {
  const Design& design = problem.design;
  const Index p = design.n_features();
  Vector margin_weights = Vector::Zero(design.n_rows());
  Vector slopes = Vector::Zero(problem.size());
  Coefs pull = Coefs::Zero(p + 1, 1);  // combine(slopes)

  // A wide corner lets the duals move far, so even a warm start begins with one.
  double sharpness = 1;
  for (int round = 0; round < kMostRounds; ++round) {
    const RoundedHinge hinge(problem, sharpness);
    for (int step = 0;; ++step) {
      const Vector next_slopes = hinge.slopes(problem.shortfalls);
      pull += problem.combine(next_slopes - slopes);
      slopes = next_slopes;
      Coefs penalty_slope = 2 * problem.ridge * (problem.w - problem.centre);
      penalty_slope(p, 0) = 0;
      const Coefs descent = pull - penalty_slope;

      bool any_on_margin = false;
      for (Index i = 0; i < problem.size(); ++i) {
        const bool on_margin = 0 < slopes[i] && slopes[i] < problem.caps[i];
        margin_weights[problem.rows[i]] = on_margin ? problem.caps[i] : 0;
        any_on_margin |= on_margin;
      }
      // Some row has to give the intercept a curvature; the line search corrects the step.
      if (!any_on_margin) margin_weights[problem.rows[0]] = problem.caps[0];
      normal.reweight(margin_weights);
      normal.factor(2 * problem.ridge / sharpness);
      Coefs remainder = descent, direction;
      normal.solve(remainder, 1e-4 * dot(descent, normal.precondition(descent)), direction);
      direction /= sharpness;

      // Rockafellar's rule: solve no more exactly than the duals are about to move.
      const double decrement = dot(descent, direction);
      const double move = ((slopes - problem.duals).array().square() / problem.caps.array()).sum();
      if (!(decrement > 1e-18 * problem.primal()) || step == kMostNewtonSteps) break;
      if (step > 0 && decrement <= 0.03 * move / sharpness) break;

      const Vector rates = problem.signs.cwiseProduct(flat(design.scores(problem.rows, direction)));
      const double t =
          hinge.line_minimum(rates, dot(penalty_slope, direction),
                             2 * problem.ridge * direction.topRows(p).squaredNorm(), -decrement);
      if (t == 0) break;
      problem.w += t * direction;
      problem.shortfalls -= t * rates;
    }
    problem.duals = slopes;
    if (problem.gap_is_within(gap)) return true;
    sharpness = std::min(2 * sharpness, kMostSharpness);
  }
  return false;
}

}  // namespace sprl
