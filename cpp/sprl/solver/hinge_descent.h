#pragma once

#include "sprl/solver/hinge_problem.h"

namespace sprl {

// Dual coordinate descent with shrinking (Hsieh et al. 2008), from the problem's duals. Quick on
// wide or sparse X. Returns whether the relative duality gap fell to `gap`, within a bounded
// effort. `row_norms` holds |z|^2 for every row of the design, without the constant.
// Leaves the shortfalls current.
bool descend_coordinates(HingeProblem& problem, const Vector& row_norms, double gap);

}  // namespace sprl
