#include "sprl/noise/label_surprises.h"

#include "sprl/loss/odds.h"

namespace sprl {
namespace {

constexpr Index kChunkCells = 4096;

template <int kClasses>
void write_surprises(const Eigen::Ref<const Table>& logits, const int* labels,
                     const Table& likelihoods, Eigen::Ref<Table> surprises) {
  const Index m = logits.rows(), c = likelihoods.cols();
  const Odds<kClasses> odds(logits.data(), logits.outerStride(), m, c,
                            [&](Index i) { return labels[i]; });
  Eigen::ArrayXd given(m);
  for (Index i = 0; i < m; ++i) {
    given[i] = (odds.table.row(i) * Odds<kClasses>::Line::Map(&likelihoods(labels[i], 0), c)).sum();
  }
  const Eigen::ArrayXd log_totals = odds.totals.log();
  given = given.max(kLeastProbability).log();
  surprises.col(0) = log_totals - odds.kept_logs;
  surprises.col(1) = log_totals - given;
}

}  // namespace

Table label_surprises(const Eigen::Ref<const Table>& logits, const Labels& labels,
                      const Table& transition, Workers& workers) {
  const Index n = logits.rows(), c = transition.rows();
  const Table likelihoods = transition.transpose();
  const auto write = c == 2 ? write_surprises<2> : write_surprises<Eigen::Dynamic>;
  Table surprises(n, 2);
  const int n_shards = workers.shards_for(20.0 * n * c);
  workers.parallel_for(n, kChunkCells / c + 1, n_shards, [&](int, Index first, Index size) {
    write(logits.middleRows(first, size), &labels[first], likelihoods,
          surprises.middleRows(first, size));
  });
  return surprises;
}

}  // namespace sprl
