#include "sprl/noise/label_surprises.h"

#include <algorithm>

namespace sprl {
namespace {

constexpr Index kChunkCells = 4096;
constexpr double kLeastLogOdds = -600;

}  // namespace

Table label_surprises(const Eigen::Ref<const Table>& logits, const Labels& labels,
                      const Table& transition, Workers& workers) {
  const Index n = logits.rows(), c = transition.rows();
  const Table likelihoods = transition.transpose();
  Table surprises(n, 2);
  const int n_shards = workers.shards_for(20.0 * n * c);
  workers.parallel_for(n, kChunkCells / c + 1, n_shards, [&](int, Index first, Index size) {
    // Each class's odds against the likeliest one. Their logs come first.
    Table odds(size, c);
    Eigen::ArrayXd own(size), total(size), given(size);
    for (Index i = 0; i < size; ++i) {
      if (logits.cols() == 1) {
        odds(i, 0) = -std::max(logits(first + i, 0), 0.0);
        odds(i, 1) = std::min(logits(first + i, 0), 0.0);
      } else {
        odds.row(i) = logits.row(first + i).array() - logits.row(first + i).maxCoeff();
      }
      own[i] = odds(i, labels[first + i]);
    }
    flat(odds) = flat(odds).array().max(kLeastLogOdds).exp();
    for (Index i = 0; i < size; ++i) {
      total[i] = odds.row(i).sum();
      given[i] = odds.row(i).dot(likelihoods.row(labels[first + i]));
    }
    total = total.log();
    given = given.max(1e-300).log();
    surprises.col(0).segment(first, size) = total - own.max(kLeastLogOdds);
    surprises.col(1).segment(first, size) = total - given;
  });
  return surprises;
}

}  // namespace sprl
