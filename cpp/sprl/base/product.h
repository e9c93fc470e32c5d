#pragma once

#include <functional>

#include "sprl/base/types.h"

namespace sprl {

// The left factor of a product: entry (i, k) is data[i * row_step + k * depth_step].
struct Strided {
  const double* data;
  Index row_step;
  Index depth_step;
};

enum class Part { kAll, kLowerTriangle };

// C += sign * A B, for row-major B (depth x cols) and C (rows x cols); cols is a multiple of 4.
// With kLowerTriangle, entries above the diagonal are left unspecified. `between_tiles` runs every
// few hundred cycles, so that the caller can fetch memory while the processor multiplies.
//
// Eigen's general product repacks both factors, which costs as much as the arithmetic on the thin,
// cache-resident panels used here. This one multiplies them where they lie.
void add_product(Index rows, Index cols, Index depth, Strided a, const double* b, Index b_stride,
                 double* c, Index c_stride, double sign = 1, Part part = Part::kAll,
                 const std::function<void()>& between_tiles = {});

}  // namespace sprl
