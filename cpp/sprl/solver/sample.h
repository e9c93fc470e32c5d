#pragma once

#include "sprl/solver/penalised.h"

namespace sprl {

// Most steps of a solve only find the scale of w. With very many rows, a sample can take those.

bool suits_sample(double n_rows, double n_features, double n_scores);

// The weights under which the sample stands for all rows. It is the same rows for any weights.
Vector sample_weights(const VectorView& row_weights);

// `minimise` on the sample, and from there on all rows. The sample's Gram matrix `normal`, which
// this changes, serves both.
Minimum minimise_from_sample(const Evaluate& all_rows, const Evaluate& sample,
                             const Penalty& penalty, NormalMatrix& normal, double total_weight,
                             double tolerance, const Coefs& w);

}  // namespace sprl
