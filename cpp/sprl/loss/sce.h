#pragma once

#include "sprl/loss/softmax.h"

namespace sprl {

// Symmetric cross-entropy (Wang et al. 2019): -a log q + b (-log_zero) (1 - q).
class SymmetricCrossEntropy final : public ProbabilityLoss {
 public:
  SymmetricCrossEntropy(double a, double b, double log_zero) : a_(a), reverse_(-b * log_zero) {}

  void evaluate(const Eigen::Ref<const Eigen::ArrayXd>& log_q, Values value,
                Values pull) const override {
    pull = reverse_ * log_q.exp();
    value = reverse_ - pull - a_ * log_q;
    pull += a_;
  }

 private:
  double a_;
  double reverse_;
};

}  // namespace sprl
