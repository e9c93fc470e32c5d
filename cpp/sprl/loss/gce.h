#pragma once

#include "sprl/loss/softmax.h"

namespace sprl {

// Generalised cross-entropy (Zhang and Sabuncu 2018): (1 - q^power) / power.
class GeneralisedCrossEntropy final : public ProbabilityLoss {
 public:
  explicit GeneralisedCrossEntropy(double power) : power_(power) {}

  void evaluate(const Eigen::Ref<const Eigen::ArrayXd>& log_q, Values value,
                Values pull) const override {
    pull = (power_ * log_q).exp();
    if (power_ > 1e-3) {
      value = (1 - pull) / power_;
    } else {  // 1 - q^power would cancel
      value = -(power_ * log_q).expm1() / power_;
    }
  }

 private:
  double power_;
};

}  // namespace sprl
