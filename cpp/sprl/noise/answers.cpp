#include "sprl/noise/answers.h"

#include <algorithm>
#include <cmath>

namespace sprl {
namespace {

constexpr Index kAnswerChunk = 1024;
constexpr int kReweightings = 4;  // They start from the median, so a few are enough.

Index line_of(const Answers& answers, Index answer, Index n_classes) {
  return answers.sources[answer] * n_classes + static_cast<Index>(answers.values[answer]);
}

// Adds the log-likelihoods of the rows from `first` on to the lines of `sums`.
void add_lines(const Answers& answers, const Table& table, Index first, Eigen::Ref<Table> sums) {
  const Index c = table.cols();
  for (Index i = 0; i < sums.rows(); ++i) {
    double* sum = &sums(i, 0);
    for (Index a = answers.starts[first + i]; a < answers.starts[first + i + 1]; ++a) {
      const double* line = &table(line_of(answers, a, c), 0);
      for (Index k = 0; k < c; ++k) sum[k] += line[k];
    }
  }
}

Table total(std::vector<Table>& shards) {
  for (std::size_t shard = 1; shard < shards.size(); ++shard) shards[0] += shards[shard];
  return std::move(shards[0]);
}

// One answer as a measurement of the truth, and its precision before any heavy tail.
struct Measurement {
  double value, precision;
};

double weighted_median(std::vector<Measurement> sorted) {
  std::sort(sorted.begin(), sorted.end(), [](auto a, auto b) { return a.value < b.value; });
  double half = 0;
  for (const Measurement each : sorted) half += std::sqrt(each.precision) / 2;
  for (const Measurement each : sorted) {
    if ((half -= std::sqrt(each.precision)) <= 0) return each.value;
  }
  return sorted.back().value;
}

}  // namespace

Labels majority(const Answers& answers, Index n_classes) {
  Labels winners(answers.n_rows());
  std::vector<int> votes(n_classes);
  for (Index i = 0; i < answers.n_rows(); ++i) {
    const Index begin = answers.starts[i], end = answers.starts[i + 1];
    for (Index a = begin; a < end; ++a) ++votes[static_cast<Index>(answers.values[a])];
    int most = 0;
    winners[i] = -1;
    for (Index a = begin; a < end; ++a) {
      const int label = static_cast<int>(answers.values[a]);
      if (votes[label] > most) winners[i] = label;
      most = std::max(most, std::exchange(votes[label], 0));
    }
  }
  return winners;
}

Table add_log_likelihoods(const Answers& answers, const Table& table, Workers& workers) {
  Table sums = Table::Zero(answers.n_rows(), table.cols());
  const int n_shards = workers.shards_for(4.0 * answers.values.size() * table.cols());
  workers.parallel_for(answers.n_rows(), kAnswerChunk, n_shards, [&](int, Index first, Index size) {
    add_lines(answers, table, first, sums.middleRows(first, size));
  });
  return sums;
}

Table expected_counts(const Answers& answers, const Table& table,
                      const Eigen::Ref<const Table>& log_priors, const VectorView& weights,
                      Workers& workers) {
  const Index c = table.cols(), n = answers.n_rows();
  // A shard has its own counts, so it must have more answers than the table has lines.
  const Index affordable = std::max<Index>(answers.values.size() / table.rows(), 1);
  const int n_shards = static_cast<int>(std::min<Index>(
      workers.shards_for((8.0 * answers.values.size() + 20.0 * n) * c), affordable));
  std::vector<Table> counts(n_shards, Table::Zero(table.rows() + 1, c));
  workers.parallel_for(n, kAnswerChunk, n_shards, [&](int shard, Index first, Index size) {
    Table posterior = log_priors.rows() == n ? Table(log_priors.middleRows(first, size))
                                             : Table(log_priors.replicate(size, 1));
    add_lines(answers, table, first, posterior);
    posterior.colwise() -= posterior.rowwise().maxCoeff().eval();
    flat(posterior) = flat(posterior).array().max(kLeastLog).exp();
    for (Index i = 0; i < size; ++i) {
      double* chances = &posterior(i, 0);
      posterior.row(i) *= weights[first + i] / posterior.row(i).sum();
      for (Index a = answers.starts[first + i]; a < answers.starts[first + i + 1]; ++a) {
        double* line = &counts[shard](line_of(answers, a, c), 0);
        for (Index k = 0; k < c; ++k) line[k] += chances[k];
      }
    }
    counts[shard].row(table.rows()) += posterior.colwise().sum();
  });
  return total(counts);
}

PooledAnswers pool(const Answers& answers, const Table& lines, const VectorView& truths,
                   double degrees_of_freedom, Workers& workers) {
  const Index n = answers.n_rows();
  PooledAnswers pooled{Vector::Zero(n), Vector::Zero(n), {}};
  const int n_shards = workers.shards_for(100.0 * answers.values.size());
  std::vector<Table> moments(n_shards, Table::Zero(lines.rows(), 7));
  workers.parallel_for(n, kAnswerChunk, n_shards, [&](int shard, Index first, Index size) {
    std::vector<Measurement> row;
    for (Index i = first; i < first + size; ++i) {
      const Index begin = answers.starts[i], end = answers.starts[i + 1];
      if (begin == end) continue;
      row.clear();
      for (Index a = begin; a < end; ++a) {
        const auto line = lines.row(answers.sources[a]);
        const double sharpness = line[1] / line[2];
        row.push_back({(answers.values[a] - line[0]) / line[1], sharpness * sharpness});
      }

      // The truth's posterior is taken as normal, and alternates with the answers' weights.
      double mean = weighted_median(row), variance = 0;
      const auto weight = [&](Measurement each) {
        const double gap = each.value - mean;
        const double squared_error = each.precision * (gap * gap + variance);
        return (degrees_of_freedom + 1) / (degrees_of_freedom + squared_error);
      };
      for (int pass = 0; pass < kReweightings; ++pass) {
        double precision = 1e-300, sum = 0;
        for (const Measurement each : row) {
          const double own = weight(each) * each.precision;
          precision += own;
          sum += own * each.value;
        }
        pooled.values[i] = mean = sum / precision;
        pooled.precisions[i] = precision;
        variance = 1 / (precision + 1);
      }
      mean *= 1 - variance;
      if (!std::isnan(truths[i])) mean = truths[i], variance = 0;

      for (Index a = begin; a < end; ++a) {
        const double u = weight(row[a - begin]), g = answers.values[a];
        moments[shard].row(answers.sources[a]) += Eigen::Matrix<double, 1, 7>(
            1, u, u * mean, u * (mean * mean + variance), u * g, u * g * mean, u * g * g);
      }
    }
  });
  pooled.moments = total(moments);
  return pooled;
}

}  // namespace sprl
