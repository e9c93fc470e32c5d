#include "sprl/solver/penalised.h"

#include <algorithm>
#include <cmath>

#include "sprl/base/lbfgs.h"

namespace sprl {
namespace {

constexpr int kMostSteps = 2000;
constexpr double kLeastCurvature = 1e-6;
// Past this many features, a few more steps cost less than a factor for exactly the right ridge.
constexpr Index kCostlySize = 512;
constexpr double kRidgeSlack = 8;

class PenalisedLoss final : public Objective {
 public:
  PenalisedLoss(const Evaluate& sum_rows, const Penalty& penalty, NormalMatrix& normal,
                double total_weight, double tolerance)
      : sum_rows_(sum_rows),
        penalty_(penalty),
        normal_(normal),
        total_weight_(total_weight),
        tolerance_(tolerance) {}

  double evaluate(const Coefs& w, Coefs& slope) override {
    last_ = sum_rows_(w);
    slope = std::move(last_.loss.slope);
    return last_.loss.value + penalty_.add_gradient(w, slope);
  }

  double accept(double value) override {
    loss = last_.loss.value;
    const double curvature = std::max(kLeastCurvature, last_.curvature / (total_weight_ + 1e-300));
    if (!(curvature_ / 3 < curvature && curvature < 3 * curvature_)) {
      curvature_ = curvature;
      const bool is_costly =
          normal_.design().uses_gram && normal_.design().n_features() > kCostlySize;
      normal_.factor(2 * penalty_.ridge() / curvature, is_costly ? kRidgeSlack : 1);
    }
    return tolerance_ * (std::abs(value) + 1e-3 * total_weight_);
  }

  Coefs precondition(const Coefs& slope) const override {
    Coefs result = normal_.precondition(slope);
    result *= 1 / curvature_;
    return result;
  }

  double loss = 0;  // at the iterate

 private:
  const Evaluate& sum_rows_;
  const Penalty& penalty_;
  NormalMatrix& normal_;
  double total_weight_;
  double tolerance_;
  LossSums last_;
  double curvature_ = 0;
};

}  // namespace

Minimum minimise(const Evaluate& evaluate, const Penalty& penalty, NormalMatrix& normal,
                 double total_weight, double tolerance, size_t memory, Coefs w) {
  PenalisedLoss objective(evaluate, penalty, normal, total_weight, tolerance);
  const bool converged = descend(objective, memory, kMostSteps, w);
  return {std::move(w), objective.loss, converged};
}

}  // namespace sprl
