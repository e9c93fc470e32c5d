#pragma once

#include <memory>

#include "sprl/loss/loss.h"

namespace sprl {

// A loss f(q) of the probability q that the model gives to a label.
class ProbabilityLoss {
 public:
  using Values = Eigen::Ref<Eigen::ArrayXd>;
  virtual ~ProbabilityLoss() = default;

  // Writes f(q), and the pull -q f'(q): how much of cross-entropy's gradient the label keeps.
  virtual void evaluate(const Eigen::Ref<const Eigen::ArrayXd>& log_q, Values value,
                        Values pull) const = 0;
};

// How the labels of some rows are read. Both tables have a line for each class, or are empty.
struct LabelModel {
  // Forward correction: q = sum_k p_k transition(k, label). Without `mixing`, a label may be any
  // kind of evidence, and this has a column for each.
  Table transition;
  // Backward correction and label smoothing: the loss is sum_j mixing(label, j) f(q_j).
  Table mixing;
};

// A ProbabilityLoss on p = softmax(scores). With two classes, p_1 = 1 / (1 + exp(-score)).
class SoftmaxLoss final : public SmoothLoss {
 public:
  SoftmaxLoss(std::shared_ptr<const ProbabilityLoss> f, Labels labels, Index n_classes, Flags clean,
              LabelModel for_clean, LabelModel for_noisy);

  Index n_rows() const override { return labels_.size(); }
  Index n_scores() const override { return score_count(n_classes_); }
  void differentiate(Rows rows, const double* scores, double* out, double* slopes,
                     double* curvatures) const override;

 private:
  // Where `differentiate` reads and writes.
  struct Buffers {
    const double* scores;
    double *values, *slopes, *curvatures;
  };

  template <int kClasses>
  void apply_unmixed(Rows rows, const Buffers& buffers) const;
  void apply_mixed(Rows rows, bool clean, const Buffers& buffers) const;

  std::shared_ptr<const ProbabilityLoss> f_;
  Labels labels_;
  Index n_classes_;
  Flags clean_;
  // Each is for the noisy rows, then for the clean ones. The likelihoods are the transposed
  // transition, with a line for each label.
  Table likelihoods_[2], mixing_[2];
};

}  // namespace sprl
