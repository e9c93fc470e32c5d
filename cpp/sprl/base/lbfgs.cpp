#include "sprl/base/lbfgs.h"

#include <algorithm>
#include <cmath>
#include <deque>

namespace sprl {
namespace {

constexpr int kMostTrials = 30;

// What one step showed of the Hessian.
struct Pair {
  Table step;
  Table slope_change;
  double curvature;
  double share = 0;
};

// The two-loop recursion: the estimated inverse Hessian times `slope`.
Table direction_for(Table slope, std::deque<Pair>& pairs, const Objective& objective) {
  for (auto pair = pairs.rbegin(); pair != pairs.rend(); ++pair) {
    pair->share = dot(pair->step, slope) / pair->curvature;
    slope -= pair->share * pair->slope_change;
  }
  Table result = objective.precondition(slope);
  if (!pairs.empty()) {
    const Pair& last = pairs.back();
    result *= last.curvature / dot(last.slope_change, objective.precondition(last.slope_change));
  }
  for (const Pair& pair : pairs) {
    result += (pair.share - dot(pair.slope_change, result) / pair.curvature) * pair.step;
  }
  return result;
}

}  // namespace

bool descend(Objective& objective, size_t memory, int most_steps, Table& x) {
  std::deque<Pair> pairs;
  Table slope, next, next_slope;
  double value = objective.evaluate(x, slope), least_gain = objective.accept(value);
  for (int step = 0; step < most_steps; ++step) {
    Table direction = direction_for(slope, pairs, objective);
    const double decrement = dot(direction, slope);
    // The preconditioner alone can understate the gain by far.
    if (decrement / 2 <= least_gain * (pairs.size() < 2 ? 1e-2 : 1)) return true;

    // Backtrack to the minimum of a parabola until the value falls enough (Armijo).
    double length = 1, fall = 0;
    int trial = 0;
    for (; trial < kMostTrials; ++trial) {
      next = x - length * direction;
      fall = value - objective.evaluate(next, next_slope);
      if (fall >= 1e-4 * length * decrement) break;
      const double best = length * decrement / (2 * (length * decrement - fall));
      length *= std::isfinite(fall) ? std::clamp(best, 0.1, 0.5) : 0.1;
    }
    if (trial == kMostTrials) {  // Rounding hides any further gain along this direction.
      if (pairs.empty()) return std::isfinite(value);
      pairs.clear();
      continue;
    }

    value -= fall;
    least_gain = objective.accept(value);
    x.swap(next);
    direction *= -length;
    slope = next_slope - slope;
    // Skipping steps that show no upward curvature keeps the estimate positive definite.
    if (const double curvature = dot(direction, slope); curvature > 0) {
      if (pairs.size() == memory) pairs.pop_front();
      pairs.push_back({std::move(direction), std::move(slope), curvature});
    }
    slope = std::move(next_slope);
  }
  return false;
}

}  // namespace sprl
