#include "sprl/noise/label_likelihood.h"

#include <algorithm>

#include "sprl/base/lbfgs.h"

namespace sprl {
namespace {

constexpr Index kLabelChunk = 256;
constexpr int kMostLabelSteps = 60;
constexpr double kLeastGainPerEntry = 0.0025;  // in log-likelihood, for each entry of T
constexpr double kPoolingReach = 1;  // A mistake further from the mean log-odds is a habit.

class LabelObjective final : public Objective {
 public:
  LabelObjective(const LabelLikelihood& data, const Table& start, const Table& steps,
                 Workers& workers)
      : data_(data),
        steps_(steps),
        workers_(workers),
        c_(data.counts.rows()),
        has_map_(steps.topRows(c_).any() || start.topRows(c_).any()),
        scores_(data.scores),
        unseen_(Flags::Constant(c_, true)) {
    for (Index i = 0; i < data.labels.size(); ++i) {
      if (data.clean[i]) unseen_[data.labels[i]] = false;
    }
  }

  double evaluate(const Table& x, Table& slope) override {
    Table log_t = x.middleRows(c_, c_);
    log_t.colwise() -= log_t.rowwise().maxCoeff().eval();
    log_t.array().colwise() -= log_t.array().exp().rowwise().sum().log().eval();
    const Table transition = log_t.array().exp();

    const Index n = scores_.rows();
    const int n_shards = workers_.shards_for(n * c_ * (20.0 + has_map_ * c_));
    std::vector<Sums> shards(n_shards, {0, Table::Zero(x.rows(), c_)});
    workers_.parallel_for(n, kLabelChunk, n_shards, [&](int shard, Index first, Index size) {
      add_rows(x, transition, first, size, shards[shard]);
    });

    slope = data_.precision.cwiseProduct(x - data_.centre);
    double value = dot(slope, x - data_.centre) / 2 - dot(data_.counts, log_t);
    for (const Sums& shard : shards) {
      value += shard.value;
      slope += shard.slope;
    }
    auto counts = slope.middleRows(c_, c_);
    counts += data_.counts;
    counts = (counts.rowwise().sum().asDiagonal() * transition - counts).eval();

    Table deviations = log_t.colwise() - log_t.diagonal();
    deviations.array() -= deviations.sum() / (c_ * (c_ - 1.0));
    deviations.diagonal().setZero();
    // The pseudo-Huber penalty is quadratic near zero, and grows linearly far from it.
    const Table roots = (1 + (deviations / kPoolingReach).array().square()).sqrt();
    Table pulls = data_.pooling * deviations.cwiseQuotient(roots);
    pulls.array() -= pulls.sum() / (c_ * (c_ - 1.0));
    pulls.diagonal().setZero();
    counts += pulls;
    counts.diagonal() -= pulls.rowwise().sum();
    return value + data_.pooling * kPoolingReach * kPoolingReach * (roots.array() - 1).sum();
  }

  double accept(double) override { return kLeastGainPerEntry * c_ * c_; }
  Table precondition(const Table& slope) const override { return slope.cwiseProduct(steps_); }

 private:
  struct Sums {
    double value;
    Table slope;  // but with expected counts of (true, given) in the place of the logits
  };

  void add_rows(const Table& x, const Table& transition, Index first, Index m, Sums& sums) const {
    const auto u = scores_.middleRows(first, m);
    const auto weights = data_.weights.segment(first, m).array();
    const int* labels = &data_.labels[first];
    const bool* clean = &data_.clean[first];

    Eigen::ArrayXXd p = x(2 * c_ + 1, 0) * u, posterior(m, c_);
    if (has_map_) p.matrix().noalias() += u * Eigen::MatrixXd(x.topRows(c_));
    Eigen::ArrayXd top = Eigen::ArrayXd::Constant(m, -kInfinity);
    for (Index k = 0; k < c_; ++k) {
      p.col(k) += data_.offset[k] + x(2 * c_, k);
      // Clean rows are no evidence against a class that none of them has.
      for (Index i = 0; unseen_[k] && i < m; ++i) p(i, k) -= 1e3 * clean[i];
      top = top.max(p.col(k));
    }
    p.colwise() -= top;
    p = p.max(-200.0).exp();
    p.colwise() *= p.rowwise().sum().inverse().eval();
    for (Index k = 0; k < c_; ++k) {
      for (Index i = 0; i < m; ++i) {
        posterior(i, k) = p(i, k) * (clean[i] ? labels[i] == k : transition(k, labels[i]));
      }
    }
    const Eigen::ArrayXd likelihood = posterior.rowwise().sum().max(1e-280);
    sums.value -= (weights * likelihood.log()).sum();
    posterior.colwise() *= (weights / likelihood).eval();
    p = p.colwise() * weights - posterior;

    if (has_map_) sums.slope.topRows(c_) += Eigen::MatrixXd(u.transpose() * p.matrix());
    for (Index i = 0; i < m; ++i) {
      for (Index k = 0; k < c_ && !clean[i]; ++k) sums.slope(c_ + k, labels[i]) += posterior(i, k);
    }
    sums.slope.row(2 * c_) += p.colwise().sum().matrix();
    sums.slope(2 * c_ + 1, 0) += (p * u.array()).sum();
  }

  const LabelLikelihood& data_;
  const Table& steps_;
  Workers& workers_;
  const Index c_;
  const bool has_map_;
  const Eigen::MatrixXd scores_;  // by columns, so that the arithmetic vectorises across rows
  Flags unseen_;
};

}  // namespace

Table LabelLikelihood::maximise(Table start, const Table& steps, Workers& workers) const {
  LabelObjective objective(*this, start, steps, workers);
  descend(objective, 10, kMostLabelSteps, start);
  return start;
}

}  // namespace sprl
