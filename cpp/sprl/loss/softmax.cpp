#include "sprl/loss/softmax.h"

#include <algorithm>
#include <utility>

#include "sprl/loss/odds.h"

namespace sprl {
namespace {

constexpr double kRewardedLog = -25;
constexpr Index kBatchCells = 2048;  // So many odds stay in the first-level cache.

}  // namespace

SoftmaxLoss::SoftmaxLoss(std::shared_ptr<const ProbabilityLoss> f, Labels labels, Index n_classes,
                         Flags clean, LabelModel for_clean, LabelModel for_noisy)
    : f_(std::move(f)),
      labels_(std::move(labels)),
      n_classes_(n_classes),
      clean_(std::move(clean)),
      likelihoods_{for_noisy.transition.transpose(), for_clean.transition.transpose()},
      mixing_{std::move(for_noisy.mixing), std::move(for_clean.mixing)} {}

// The slope is pull * (p - posterior), where the posterior of class k is its share of q.
template <int kClasses>
void SoftmaxLoss::apply_unmixed(Rows rows, const Buffers& buffers) const {
  using Line = typename Odds<kClasses>::Line;
  const Index m = rows.size(), c = n_classes_, width = padded_width(n_scores());
  const auto is_direct = [&](Index i) { return likelihoods_[clean_[rows[i]]].size() == 0; };
  const auto likelihood = [&](Index i) {
    return Line::Map(&likelihoods_[clean_[rows[i]]](labels_[rows[i]], 0), c);
  };
  const Odds<kClasses> odds(buffers.scores, width, m, c,
                            [&](Index i) { return is_direct(i) ? labels_[rows[i]] : 0; });

  Eigen::ArrayXd given(m), log_q(m), pull(m);
  for (Index i = 0; i < m; ++i) {
    given[i] = is_direct(i) ? 1 : (odds.table.row(i) * likelihood(i)).sum();
    log_q[i] = is_direct(i) ? odds.kept_logs[i] : 0;
  }
  given = given.max(kLeastProbability);
  const Eigen::ArrayXd per_total = odds.totals.inverse(), per_given = given.inverse();
  log_q += (given * per_total).log();
  f_->evaluate(log_q, Eigen::ArrayXd::Map(buffers.values, m), pull);
  if (!buffers.slopes) return;

  Line slope(c), posterior(c);
  for (Index i = 0; i < m; ++i) {
    slope = odds.table.row(i) * per_total[i];
    double spread = -slope.square().sum();
    if (is_direct(i)) {
      spread += 1;
      slope[labels_[rows[i]]] -= 1;
    } else {
      posterior = odds.table.row(i) * likelihood(i) * per_given[i];
      spread += posterior.square().sum();
      slope -= posterior;
    }
    buffers.curvatures[i] = spread * pull[i] / std::max(c - 1.0, 2.0);
    double* line = buffers.slopes + i * width;
    if constexpr (kClasses == 2) {
      *line = slope[1] * pull[i];
    } else {
      std::fill_n(line + width - 4, 4, 0.0);
      Line::Map(line, c) = slope * pull[i];
    }
  }
}

// The same, summed over the labels that count, for those of `rows` that are `clean` or are not.
// Its tables have a column a class, so that the arithmetic vectorises across rows.
void SoftmaxLoss::apply_mixed(Rows rows, bool clean, const Buffers& buffers) const {
  RowList group;
  for (Index i = 0; i < rows.size(); ++i) {
    if (clean_[rows[i]] == clean) group.push_back(i);
  }
  const Index m = static_cast<Index>(group.size()), c = n_classes_, n_scores = this->n_scores();
  const Index width = padded_width(n_scores);
  Eigen::ArrayXXd log_p = Eigen::ArrayXXd::Zero(m, c);  // With two classes, class 0 scores 0.
  log_p.rightCols(n_scores) =
      Table::Map(buffers.scores, rows.size(), width)(group, Eigen::seqN(0, n_scores));
  Eigen::ArrayXd top = log_p.col(0);
  for (Index k = 1; k < c; ++k) top = top.max(log_p.col(k));
  log_p.colwise() -= top;
  Eigen::ArrayXXd p = log_p.max(kLeastLog).exp(), q, pulls(m, c);
  const Eigen::ArrayXd total = p.rowwise().sum(), log_total = total.log();
  p.colwise() *= total.inverse().eval();

  const Eigen::MatrixXd likelihoods = likelihoods_[clean];
  const bool corrected = likelihoods.size() > 0;
  if (corrected)
    q = (p.matrix() * Eigen::MatrixXd(likelihoods.transpose())).array().max(kLeastProbability);
  Eigen::ArrayXd values = Eigen::ArrayXd::Zero(m), log_q(m), value(m), share(m), pull(m);
  for (Index j = 0; j < c; ++j) {
    log_q = corrected ? q.col(j).log().eval() : (log_p.col(j) - log_total).eval();
    for (Index i = 0; i < m; ++i) share[i] = mixing_[clean](labels_[rows[group[i]]], j);
    // A negative share rewards a vanishing q without end, so its reward stops at a floor.
    const Flags floored = share < 0 && log_q < kRewardedLog;
    log_q = floored.select(kRewardedLog, log_q);
    f_->evaluate(log_q, value, pull);
    values += share * value;
    pulls.col(j) = share * floored.select(0, pull);
  }
  for (Index i = 0; i < m; ++i) buffers.values[group[i]] = values[i];
  if (!buffers.slopes) return;

  pull = pulls.rowwise().sum();
  if (corrected) pulls = p * (Eigen::MatrixXd(pulls / q) * likelihoods).array();
  const Eigen::ArrayXXd slopes = p.colwise() * pull - pulls;
  const Eigen::ArrayXd spreads = 1 - p.square().rowwise().sum();
  for (Index i = 0; i < m; ++i) {
    buffers.curvatures[group[i]] = spreads[i] * pull[i] / std::max(c - 1.0, 2.0);
    for (Index k = 0; k < width; ++k) {
      buffers.slopes[group[i] * width + k] = k < n_scores ? slopes(i, c - n_scores + k) : 0;
    }
  }
}

void SoftmaxLoss::differentiate(Rows rows, const double* scores, double* values, double* slopes,
                                double* curvatures) const {
  const Index width = padded_width(n_scores()), batch = kBatchCells / n_classes_ + 1;
  const bool all_mixed = mixing_[0].size() > 0 && mixing_[1].size() > 0;
  for (Index at = 0; at < rows.size() && !all_mixed; at += batch) {
    const Rows some = rows.slice(at, std::min(batch, rows.size() - at));
    const Buffers buffers{scores + at * width, values + at, slopes ? slopes + at * width : nullptr,
                          slopes ? curvatures + at : nullptr};
    // Rows of a few classes are too short for loops whose length the compiler does not know.
    switch (n_classes_) {
      case 2:
        apply_unmixed<2>(some, buffers);
        break;
      case 3:
        apply_unmixed<3>(some, buffers);
        break;
      case 4:
        apply_unmixed<4>(some, buffers);
        break;
      default:
        apply_unmixed<Eigen::Dynamic>(some, buffers);
    }
  }
  for (const bool clean : {false, true}) {
    if (mixing_[clean].size() > 0) apply_mixed(rows, clean, {scores, values, slopes, curvatures});
  }
}

}  // namespace sprl
