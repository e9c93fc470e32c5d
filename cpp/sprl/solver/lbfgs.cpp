#include "sprl/solver/lbfgs.h"

#include <algorithm>
#include <cmath>
#include <deque>

namespace sprl {
namespace {

constexpr int kMostSteps = 2000;
constexpr int kMostTrials = 30;
constexpr double kLeastCurvature = 1e-6;

// The limited-memory estimate of an inverse Hessian (Nocedal 1980).
class InverseHessian {
 public:
  explicit InverseHessian(size_t memory) : memory_(memory) {}

  bool empty() const { return pairs_.empty(); }
  void clear() { pairs_.clear(); }

  // Pairs that show no upward curvature are skipped, which keeps the estimate positive definite.
  void remember(Coefs step, Coefs slope_change) {
    const double curvature = dot(step, slope_change);
    if (!(curvature > 0)) return;
    if (pairs_.size() == memory_) pairs_.pop_front();
    pairs_.push_back({std::move(step), std::move(slope_change), curvature, 0});
  }

  // The estimate times `slope`, where `first_guess` applies the estimate that has seen no pairs.
  template <class FirstGuess>
  Coefs times(Coefs slope, FirstGuess first_guess) {
    for (auto pair = pairs_.rbegin(); pair != pairs_.rend(); ++pair) {
      pair->share = dot(pair->step, slope) / pair->curvature;
      slope -= pair->share * pair->slope_change;
    }
    Coefs result = first_guess(slope);
    for (const Pair& pair : pairs_) {
      result += (pair.share - dot(pair.slope_change, result) / pair.curvature) * pair.step;
    }
    return result;
  }

 private:
  struct Pair {
    Coefs step;
    Coefs slope_change;
    double curvature;
    double share;
  };

  size_t memory_;
  std::deque<Pair> pairs_;
};

}  // namespace

Minimum minimise(const std::function<LossSums(const Coefs&)>& evaluate, const Penalty& penalty,
                 NormalMatrix& normal, double total_weight, double tolerance, size_t memory,
                 Coefs w) {
  struct Point {
    double loss, objective, curvature;
    Coefs slope;
  };
  const auto measure = [&](const Coefs& at) {
    LossSums sums = evaluate(at);
    sums.loss.slope += 2 * penalty.half_gradient(at);
    const double curvature = std::max(kLeastCurvature, sums.curvature / (total_weight + 1e-300));
    return Point{sums.loss.value, sums.loss.value + penalty.value(at), curvature,
                 std::move(sums.loss.slope)};
  };

  Point here = measure(w);
  double curvature = 0;
  const auto first_guess = [&](const Coefs& slope) {
    Coefs result = normal.precondition(slope);
    result /= curvature;
    return result;
  };
  InverseHessian inverse_hessian(memory);

  bool converged = false;
  for (int iteration = 0; iteration < kMostSteps && !converged; ++iteration) {
    if (!(curvature / 2 < here.curvature && here.curvature < 2 * curvature)) {
      curvature = here.curvature;
      normal.factor(2 * penalty.ridge() / curvature);
    }
    const Coefs direction = inverse_hessian.times(here.slope, first_guess);
    const double decrement = dot(direction, here.slope);
    converged = decrement <= 2 * tolerance * (std::abs(here.objective) + 1e-3 * total_weight);
    if (converged) break;

    // Backtrack to the minimum of a parabola until the objective falls enough (Armijo).
    double length = 1;
    for (int trial = 0;; ++trial) {
      Coefs next = w - length * direction;
      Point there = measure(next);
      const double fall = here.objective - there.objective;
      if (fall >= 1e-4 * length * decrement) {
        inverse_hessian.remember(next - w, there.slope - here.slope);
        w = std::move(next);
        here = std::move(there);
        break;
      }
      if (trial == kMostTrials) {  // Rounding hides any further gain along this direction.
        converged = inverse_hessian.empty();
        inverse_hessian.clear();
        break;
      }
      const double best = length * decrement / (2 * (length * decrement - fall));
      length *= std::isfinite(fall) ? std::clamp(best, 0.1, 0.5) : 0.1;
    }
  }
  return {std::move(w), here.loss, converged};
}

}  // namespace sprl
