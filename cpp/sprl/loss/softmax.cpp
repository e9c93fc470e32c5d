#include "sprl/loss/softmax.h"

#include <algorithm>
#include <utility>

namespace sprl {
namespace {

constexpr double kLeastLog = -600;  // probabilities stay normal numbers, and so stay quick
constexpr double kRewardedLog = -25;
constexpr double kLeastProbability = 1e-280;

bool is_plain(const LabelModel& model) {
  return model.transition.size() + model.mixing.size() == 0;
}

}  // namespace

// One line a row and one column a class, so that the arithmetic vectorises across rows.
struct SoftmaxLoss::Batch {
  Eigen::ArrayXXd scores;
  Eigen::ArrayXXd slopes;
  Eigen::ArrayXd values;
  Eigen::ArrayXd curvatures;
};

SoftmaxLoss::SoftmaxLoss(std::shared_ptr<const ProbabilityLoss> f, Labels labels, Index n_classes,
                         Flags clean, LabelModel for_clean, LabelModel for_noisy)
    : f_(std::move(f)),
      labels_(std::move(labels)),
      n_classes_(n_classes),
      clean_(std::move(clean)),
      for_clean_(std::move(for_clean)),
      for_noisy_(std::move(for_noisy)) {}

// In every case the slope is pull * (p - posterior), summed over the labels that count, where the
// posterior of class k is its share of q.
void SoftmaxLoss::apply(const LabelModel& model, const Labels& labels, Batch& batch) const {
  const Index m = labels.size(), c = n_classes_;
  Eigen::ArrayXXd& log_p = batch.scores;
  Eigen::ArrayXXd p(m, c);
  Eigen::ArrayXd total = log_p.col(0), pull(m), log_q(m);
  for (Index k = 1; k < c; ++k) total = total.max(log_p.col(k));
  log_p.colwise() -= total;
  p = log_p.max(kLeastLog).exp();
  total = p.rowwise().sum();
  p.colwise() *= total.inverse().eval();
  batch.values.resize(m);
  batch.curvatures = 1 - p.square().rowwise().sum();

  if (model.mixing.size() > 0) {
    const bool corrected = model.transition.size() > 0;
    Eigen::ArrayXXd q, pulls(m, c);
    if (corrected) q = (p.matrix() * model.transition).array().max(kLeastProbability);
    total = total.log();
    batch.values.setZero();
    Eigen::ArrayXd value(m), share(m);
    for (Index j = 0; j < c; ++j) {
      log_q = corrected ? q.col(j).log().eval() : (log_p.col(j) - total).eval();
      for (Index i = 0; i < m; ++i) share[i] = model.mixing(labels[i], j);
      // A negative share rewards a vanishing q without end, so its reward stops at a floor.
      const Flags floored = share < 0 && log_q < kRewardedLog;
      log_q = floored.select(kRewardedLog, log_q);
      f_->evaluate(log_q, value, pull);
      pull = floored.select(0, pull);
      batch.values += share * value;
      pulls.col(j) = share * pull;
    }
    pull = pulls.rowwise().sum();
    if (corrected) pulls = p * ((pulls / q).matrix() * model.transition.transpose()).array();
    batch.slopes = p.colwise() * pull - pulls;
  } else if (model.transition.size() > 0) {
    Eigen::ArrayXXd& posterior = log_p;
    for (Index k = 0; k < c; ++k) {
      for (Index i = 0; i < m; ++i) posterior(i, k) = p(i, k) * model.transition(k, labels[i]);
    }
    total = posterior.rowwise().sum().max(kLeastProbability);
    posterior.colwise() *= total.inverse().eval();
    log_q = total.log();
    f_->evaluate(log_q, batch.values, pull);
    batch.slopes = (p - posterior).colwise() * pull;
    batch.curvatures -= 1 - posterior.square().rowwise().sum();
  } else {
    log_q = -total.log();
    for (Index i = 0; i < m; ++i) {
      log_q[i] += log_p(i, labels[i]);
      p(i, labels[i]) -= 1;
    }
    f_->evaluate(log_q, batch.values, pull);
    batch.slopes = p.colwise() * pull;
  }
  batch.curvatures *= pull / std::max(c - 1.0, 2.0);
}

void SoftmaxLoss::differentiate(Rows rows, const double* scores, double* out, double* slopes,
                                double* curvatures) const {
  const Index n_scores = this->n_scores(), width = padded_width(n_scores);
  const Index first_class = n_classes_ - n_scores;  // with two classes, class 0 scores 0
  const bool alike = is_plain(for_clean_) && is_plain(for_noisy_);
  RowList group(rows.size());
  for (const bool clean : {false, true}) {
    Index m = 0;
    for (Index i = 0; i < rows.size(); ++i) {
      group[m] = i;
      m += (!alike && clean_[rows[i]]) == clean;
    }
    if (m == 0) continue;

    Batch batch;
    Labels labels(m);
    batch.scores.setZero(m, n_classes_);
    for (Index i = 0; i < m; ++i) labels[i] = labels_[rows[group[i]]];
    for (Index k = 0; k < n_scores; ++k) {
      for (Index i = 0; i < m; ++i) batch.scores(i, first_class + k) = scores[group[i] * width + k];
    }
    apply(clean ? for_clean_ : for_noisy_, labels, batch);
    for (Index i = 0; i < m; ++i) out[group[i]] = batch.values[i];
    if (!slopes) continue;
    for (Index i = 0; i < m; ++i) curvatures[group[i]] = batch.curvatures[i];
    for (Index k = 0; k < width; ++k) {
      for (Index i = 0; i < m; ++i) {
        slopes[group[i] * width + k] = k < n_scores ? batch.slopes(i, first_class + k) : 0;
      }
    }
  }
}

}  // namespace sprl
