#pragma once

#include "sprl/base/workers.h"

namespace sprl {

// Two columns: -log of the chance that each label is its row's true class, and that it is the label
// given through `transition`. `logits` has one entry a class, or the log-odds of the second of two.
Table label_surprises(const Eigen::Ref<const Table>& logits, const Labels& labels,
                      const Table& transition, Workers& workers);

}  // namespace sprl
