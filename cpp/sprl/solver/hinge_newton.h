#pragma once

#include "sprl/solver/hinge_problem.h"
#include "sprl/solver/normal_matrix.h"

namespace sprl {

// The proximal method of multipliers: Newton's method on a hinge whose corner is rounded around the
// current duals, which then move. It converges to the true hinge's solution whatever the columns'
// scales, and its Hessian involves only the rows on the margin. Returns whether the relative
// duality gap fell to `gap`. The problem's shortfalls must be current.
bool refine_by_newton(HingeProblem& problem, NormalMatrix& normal, double gap);

}  // namespace sprl
