#pragma once

#include "sprl/loss/softmax.h"

namespace sprl {

// -log q
class CrossEntropy final : public ProbabilityLoss {
 public:
  void evaluate(const Eigen::Ref<const Eigen::ArrayXd>& log_q, Values value,
                Values pull) const override {
    value = -log_q;
    pull.setOnes();
  }
};

}  // namespace sprl
