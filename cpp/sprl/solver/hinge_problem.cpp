#include "sprl/solver/hinge_problem.h"

namespace sprl {

void HingeProblem::update_shortfalls() {
  shortfalls = 1 - signs.array() * flat(design.scores(rows, w)).array();
}

double HingeProblem::primal() const {
  return loss() + ridge * (flat(w) - flat(centre)).head(design.n_features()).squaredNorm();
}

Coefs HingeProblem::combine(const Vector& amounts) const {
  RowList used = nonzero_rows(amounts);
  const Table factors = amounts(used).cwiseProduct(signs(used));
  for (Index& position : used) position = rows[position];
  return design.accumulate(used, factors);
}

bool HingeProblem::gap_is_within(double share) const {
  Vector feasible = duals;
  if (design.has_intercept()) {  // Scale the heavier class down to the other's total.
    const double excess = duals.dot(signs), heavier = (duals.sum() + std::abs(excess)) / 2;
    if (excess != 0) {
      feasible =
          (signs.array() * excess > 0).select(duals * (1 - std::abs(excess) / heavier), duals);
    }
  }
  const Index p = design.n_features();
  const Vector u = flat(combine(feasible)).head(p);
  const double dual = feasible.sum() - u.dot(flat(centre).head(p)) - u.squaredNorm() / (4 * ridge);
  // The floor is for problems whose minimum is zero, such as rows of one class.
  return primal() - dual <= share * primal() + 1e-13 * caps.sum();
}

}  // namespace sprl
