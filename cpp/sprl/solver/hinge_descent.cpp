#include "sprl/solver/hinge_descent.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace sprl {
namespace {

constexpr double kMostEpochs = 300;  // in sweeps over all rows
constexpr int kMostSweepsPerCheck = 30;

// std::shuffle differs between standard libraries; this does not.
void shuffle(RowList& order, std::mt19937_64& random) {
  for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random() % i]);
}

}  // namespace

// The intercept's constraint sum a y = 0 is kept by an augmented Lagrangian: within a sweep b acts
// as a penalised coefficient, and after it b's centre moves to b.
bool descend_coordinates(HingeProblem& problem, const Vector& row_norms, double gap) {
  const Design& design = problem.design;
  const Index p = design.n_features();
  const double reach = 1 / (2 * problem.ridge);
  const double typical_norm = row_norms(problem.rows).mean();
  const double constant = design.has_intercept() * (typical_norm > 0 ? 0.05 * typical_norm : 1);
  Coefs& w = problem.w;
  Vector& duals = problem.duals;

  const double intercept = w(p, 0);
  w = problem.centre + reach * problem.combine(duals);
  w(p, 0) = intercept;
  double imbalance = duals.dot(problem.signs);

  const auto block = design.block();
  std::mt19937_64 random;
  RowList order;
  // Zero if a row's dual is optimal, else its share of the duality gap.
  const auto row_gap = [&](Index i, double shortfall) {
    return shortfall * (shortfall > 0 ? problem.caps[i] - duals[i] : -duals[i]);
  };
  for (double visits = 0; visits < kMostEpochs * problem.size(); visits += problem.size()) {
    problem.update_shortfalls();
    double total_gap = 0, worst = 0;
    for (Index i = 0; i < problem.size(); ++i) {
      const double own = row_gap(i, problem.shortfalls[i]);
      total_gap += own;
      if (own > 0) worst = std::max(worst, std::abs(problem.shortfalls[i]));
    }
    const double allowed = gap * problem.primal();
    if (total_gap <= 2 * allowed && problem.gap_is_within(gap)) return true;

    order.clear();
    for (Index i = 0; i < problem.size(); ++i) {
      const double shortfall = problem.shortfalls[i];
      if (row_gap(i, shortfall) > 0 || std::abs(shortfall) <= worst / 4) order.push_back(i);
    }
    for (int sweep = 0; sweep < kMostSweepsPerCheck; ++sweep) {
      design.workers().poll();
      w(p, 0) += reach * constant * imbalance;
      shuffle(order, random);
      visits += order.size();
      double sweep_gap = 0, sweep_worst = 0;
      size_t kept = 0;
      for (size_t at = 0; at < order.size(); ++at) {
        const Index i = order[at], row = problem.rows[i];
        if (at + 2 < order.size()) block->prefetch(problem.rows[order[at + 2]]);
        double score;
        block->load(Rows(row, 1));
        block->scores(w, &score);
        const double shortfall = 1 - problem.signs[i] * score, own = row_gap(i, shortfall);
        if (own > 0 || std::abs(shortfall) <= worst / 2) order[kept++] = i;
        if (own == 0) continue;
        sweep_gap += own;
        sweep_worst = std::max(sweep_worst, std::abs(shortfall));
        const double step = shortfall / (reach * (row_norms[row] + constant));
        const double dual = std::clamp(duals[i] + step, 0.0, problem.caps[i]);
        const double change = (dual - duals[i]) * problem.signs[i], move = reach * change;
        const double next_intercept = w(p, 0) + constant * move;
        duals[i] = dual;
        imbalance += change;
        block->accumulate(&move, w);
        w(p, 0) = next_intercept;
      }
      order.resize(kept);
      worst = sweep_worst;
      if (sweep_gap <= std::max(allowed, total_gap / 100)) break;
    }
  }
  problem.update_shortfalls();
  return false;
}

}  // namespace sprl
