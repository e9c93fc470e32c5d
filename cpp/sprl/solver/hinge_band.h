#pragma once

#include "sprl/solver/hinge_problem.h"

namespace sprl {

// Solves on a copy of the rows nearest the margin, starting with `size` of them. Of the others,
// those beyond it are left out, and those within it are merged into one mean row a class. That
// gives a lower bound, which is exact if none of them crosses the margin.
//
// Widens the band until the relative duality gap is `gap`, or returns false once that would not
// pay. The problem's shortfalls must be current, and stay so.
bool solve_in_band(HingeProblem& problem, Index size, double gap);

}  // namespace sprl
