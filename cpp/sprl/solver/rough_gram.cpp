#include "sprl/solver/rough_gram.h"

#include <cmath>

namespace sprl {
namespace {

constexpr Index kRowsPerFeature = 32;  // More would hardly improve the condition number.
constexpr Index kBatchRows = 384;      // Eigen's product repays its packing on so many rows.
constexpr double kSingleRounding = 1e-5;

// The sum of z z' over rows, in the lower triangle. Rows wait in a batch until it is full.
struct OuterProducts {
  template <class Row>
  void add(const Row& z) {
    if (batch.size() == 0) batch.resize(z.size(), kBatchRows);
    batch.col(n_waiting++) = z.template cast<float>();
    if (n_waiting == kBatchRows) flush();
  }

  void flush() {
    if (n_waiting == 0) return;
    if (lower.size() == 0) lower.setZero(batch.rows(), batch.rows());
    lower.selfadjointView<Eigen::Lower>().rankUpdate(batch.leftCols(n_waiting));
    n_waiting = 0;
  }

  void operator+=(OuterProducts& other) {
    flush();
    other.flush();
    if (lower.size() == 0) lower.swap(other.lower);
    if (other.lower.size() > 0) lower += other.lower;
  }

  Eigen::MatrixXf batch, lower;
  Index n_waiting = 0;
};

// Multiples of the golden ratio spread evenly, yet fall in step with no period of the data.
RowList thinned(const RowList& rows, double share) {
  RowList sample;
  for (const Index row : rows) {
    if (std::fmod(row * 0.6180339887498949, 1.0) < share) sample.push_back(row);
  }
  return sample.empty() ? rows : sample;
}

}  // namespace

Table rough_gram(const Design& design, const RowList& rows, const VectorView& row_weights) {
  const Index p = design.n_features();
  const RowList sample = thinned(rows, 1.0 * kRowsPerFeature * p / rows.size());
  const double total = row_weights.sum(), sample_total = row_weights(sample).sum();

  // Columns of unit size, and weights that sum to 1, stay within single precision's range.
  const Vector& known = design.coordinates().sizes;
  Vector sizes(p + 1);
  sizes << (known.array() > 0).select(known, 1), 1;
  const Vector gains = sizes.cwiseInverse();
  OuterProducts products = design.sum(
      sample, 1 + p / 32.0, OuterProducts{}, [&](OuterProducts& sum, Block& block, Index) {
        const Table& z = block.panel();
        for (Index i = 0; i < block.rows().size(); ++i) {
          const double root = std::sqrt(row_weights[block.rows()[i]] / sample_total);
          sum.add(root * z.row(i).head(p + 1).transpose().cwiseProduct(gains));
        }
      });
  products.flush();

  // A sample can miss a rare flag or overcount it, so it gives only the columns' correlations.
  const auto moments = products.lower.cast<double>();
  const Vector mean = moments.row(p).head(p);
  const Vector squares = moments.diagonal().head(p);
  const Vector variances = (squares - mean.cwiseAbs2()).cwiseMax(0.0) + kSingleRounding * squares;
  Vector diagonal = variances, stretch = Vector::Ones(p);
  if (sample.size() < rows.size()) {
    diagonal = (known.array() > 0).cast<double>();
    stretch = (variances.array() > 0).select(diagonal.cwiseQuotient(variances).cwiseSqrt(), 0);
  }

  Table sums(p + 1, p + 1);
  for (Index j = 0; j < p; ++j) {
    const Index rest = p - j;
    auto line = sums.row(j).segment(j, rest).transpose();
    line = moments.col(j).segment(j, rest) - mean[j] * mean.tail(rest);
    line = stretch[j] * line.cwiseProduct(stretch.tail(rest));
    line[0] = diagonal[j];
    line =
        total * sizes[j] * (line + mean[j] * mean.tail(rest)).cwiseProduct(sizes.segment(j, rest));
    sums(j, p) = total * sizes[j] * mean[j];
  }
  sums(p, p) = total * design.coordinates().constant;
  sums.triangularView<Eigen::StrictlyLower>() = sums.transpose();
  return sums;
}

}  // namespace sprl
