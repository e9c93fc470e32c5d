#include "sprl/noise/label_likelihood.h"

#include <algorithm>

#include "sprl/base/lbfgs.h"

namespace sprl {
namespace {

constexpr Index kLabelChunk = 256;
constexpr int kMostLabelSteps = 60;
constexpr double kLeastGainPerEntry = 0.0025;  // in log-likelihood, for each entry of T
constexpr double kPoolingReach = 1;  // A mistake further from the mean log-odds is a habit.

// A product of two chances this small is still a normal number in single precision, and so is
// quick.
constexpr float kLeastLogOdds = -40;

// A line for each true class: the chance of each noisy label, and then of each clean one.
using Likelihoods = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

class LabelObjective final : public Objective {
 public:
  LabelObjective(const LabelLikelihood& data, const Table& start, const Table& steps,
                 Workers& workers)
      : data_(data),
        steps_(steps),
        workers_(workers),
        c_(data.counts.rows()),
        has_map_(steps.topRows(c_).any() || start.topRows(c_).any()),
        scores_(data.scores.cast<float>()),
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

    const Eigen::MatrixXf parameters = x.cast<float>();
    Likelihoods likelihoods(c_, 2 * c_);
    likelihoods << (log_t.array() > kLeastLogOdds).select(transition, 0).cast<float>(),
        Likelihoods::Identity(c_, c_);

    const Index n = scores_.rows();
    const int n_shards = workers_.shards_for(n * c_ * (20.0 + has_map_ * c_));
    std::vector<Sums> shards(n_shards, {0, Table::Zero(x.rows(), c_)});
    workers_.parallel_for(n, kLabelChunk, n_shards, [&](int shard, Index first, Index size) {
      add_rows(parameters, likelihoods, first, size, shards[shard]);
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

  // Single precision is ample for a row's chances, and halves the cost of their exponentials.
  void add_rows(const Eigen::MatrixXf& x, const Likelihoods& likelihoods, Index first, Index m,
                Sums& sums) const {
    const auto u = scores_.middleRows(first, m);
    const Eigen::ArrayXf weights = data_.weights.segment(first, m).cast<float>();
    const int* labels = &data_.labels[first];
    const bool* clean = &data_.clean[first];

    Eigen::ArrayXXf p = x(2 * c_ + 1, 0) * u, posterior(m, c_);
    if (has_map_) p.matrix().noalias() += u * Eigen::MatrixXf(x.topRows(c_));
    const Eigen::ArrayXf is_clean = data_.clean.segment(first, m).cast<float>();
    Eigen::ArrayXf top = Eigen::ArrayXf::Constant(m, -std::numeric_limits<float>::infinity());
    for (Index k = 0; k < c_; ++k) {
      // Clean rows are no evidence against a class that none of them has.
      const float bias = static_cast<float>(data_.offset[k]) + x(2 * c_, k);
      p.col(k) += bias - (unseen_[k] ? 1e3f : 0) * is_clean;
      top = top.max(p.col(k));
    }
    Eigen::ArrayXf total = Eigen::ArrayXf::Zero(m), given = total;
    for (Index k = 0; k < c_; ++k) {
      p.col(k) = (p.col(k) - top).max(kLeastLogOdds).exp();
      total += p.col(k);
      for (Index i = 0; i < m; ++i) posterior(i, k) = likelihoods(k, labels[i] + c_ * clean[i]);
      posterior.col(k) *= p.col(k);
      given += posterior.col(k);
    }
    given = given.max(std::numeric_limits<float>::min());
    sums.value -= (weights * (given / total).log()).cast<double>().sum();

    const Eigen::ArrayXf per_total = weights / total, per_given = given.inverse();
    for (Index k = 0; k < c_; ++k) {
      posterior.col(k) = posterior.col(k) * per_given * weights;
      p.col(k) = p.col(k) * per_total - posterior.col(k);
      posterior.col(k) *= 1 - is_clean;
      for (Index i = 0; i < m; ++i) sums.slope(c_ + k, labels[i]) += posterior(i, k);
      sums.slope(2 * c_, k) += p.col(k).sum();
    }
    if (has_map_) {
      sums.slope.topRows(c_) += Eigen::MatrixXf(u.transpose() * p.matrix()).cast<double>();
    }
    sums.slope(2 * c_ + 1, 0) += (p * u.array()).sum();
  }

  const LabelLikelihood& data_;
  const Table& steps_;
  Workers& workers_;
  const Index c_;
  const bool has_map_;
  const Eigen::MatrixXf scores_;  // by columns, so that the arithmetic vectorises across rows
  Flags unseen_;
};

}  // namespace

Table LabelLikelihood::maximise(Table start, const Table& steps, Workers& workers) const {
  LabelObjective objective(*this, start, steps, workers);
  descend(objective, 10, kMostLabelSteps, start);
  return start;
}

}  // namespace sprl
