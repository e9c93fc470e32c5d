#pragma once

#include "sprl/matrix/design.h"

namespace sprl {

// An estimate of Z' D Z, from a sample of `rows` and in single precision. It is positive definite,
// and good enough to precondition a solve and to estimate leverages.
Table rough_gram(const Design& design, const RowList& rows, const VectorView& row_weights);

}  // namespace sprl
