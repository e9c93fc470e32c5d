#pragma once

#include <functional>

#include "sprl/base/types.h"

namespace sprl {

// A smooth function to minimise over tables of one shape.
class Objective {
 public:
  virtual ~Objective() = default;

  // Returns the value at x, and writes the gradient.
  virtual double evaluate(const Table& x, Table& slope) = 0;

  // Says that the point last evaluated is the new iterate. Returns the gain below which to stop.
  virtual double accept(double value) = 0;

  // A rough inverse Hessian at the iterate, times `slope`. Entries that it zeroes stay fixed.
  virtual Table precondition(const Table& slope) const = 0;
};

// L-BFGS (Nocedal 1980) from x, which it moves and never makes worse. Returns whether it converged.
bool descend(Objective& objective, size_t memory, int most_steps, Table& x);

}  // namespace sprl
