#pragma once

#include "sprl/loss/softmax.h"

namespace sprl {

// The absolute error of the softmax output (Ghosh et al. 2017): 2 - 2 q.
class MeanAbsoluteError final : public ProbabilityLoss {
 public:
  void evaluate(const Eigen::Ref<const Eigen::ArrayXd>& log_q, Values value,
                Values pull) const override {
    pull = 2 * log_q.exp();
    value = 2 - pull;
  }
};

}  // namespace sprl
