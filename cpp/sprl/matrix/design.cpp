#include "sprl/matrix/design.h"

#include <algorithm>
#include <cmath>

#include "sprl/base/errors.h"
#include "sprl/matrix/dense.h"

namespace sprl {
namespace {

constexpr Index kPivotRows = 9;
constexpr Index kMostGramFeatures = 2048;

Index choose_block_rows(const Matrix& x) {
  const Index p = x.n_features + 1;
  if (p > kMostGramFeatures + 1) return x.sparse ? 256 : std::max<Index>(4, (1 << 18) / p);
  return std::clamp<Index>((1 << 14) / p / 8 * 8, 96, 384);  // with the next, it fits in cache
}

}  // namespace

Design::Design(std::shared_ptr<Matrix> x, std::shared_ptr<Workers> workers)
    : uses_gram(suits_gram(x->n_rows, x->n_features, x->n_stored)),
      x_(std::move(x)),
      workers_(std::move(workers)),
      coordinates_{Vector::Zero(x_->n_features), Vector::Ones(x_->n_features),
                   Vector::Ones(x_->n_features)},
      block_rows_(choose_block_rows(*x_)) {}

void Design::choose_pivots(const VectorView& row_weights, bool intercept, bool standardize) {
  require(row_weights.size() == n_rows() && row_weights.any(),
          "each row needs a weight, not all 0");
  coordinates_.constant = intercept;
  if (x_->sparse || !(has_intercept() || standardize)) return;
  RowList sample;
  const Index step = n_rows() / kPivotRows + 1;
  for (Index row = 0; row < n_rows(); ++row) {
    if (row_weights[row] == 0) continue;
    sample.push_back(row);
    row += step - 1;
  }
  Eigen::MatrixXd values = gather(sample);
  if (!values.allFinite()) find_bad_cell();
  for (Index j = 0; j < n_features(); ++j) {
    double* column = values.col(j).data();
    std::nth_element(column, column + values.rows() / 2, column + values.rows());
    if (has_intercept()) coordinates_.shift[j] = column[values.rows() / 2];
    const double size = (values.col(j).array() - coordinates_.shift[j]).abs().maxCoeff();
    if (standardize && std::isnormal(size)) coordinates_.gain[j] = 1 / size;
  }
}

ColumnSums Design::measure(Rows rows, const VectorView& weights) const {
  require(weights.size() == rows.size(), "each row needs a weight");
  const ColumnSums sums = sum(
      rows, 2, ColumnSums::zero(n_features()),
      [&](ColumnSums& own, Block& block, Index first) { own.add(block, weights.data() + first); });
  if (!sums.second.allFinite()) {
    find_bad_cell();
    require(false, "X has a column whose values span too many orders of magnitude to square");
  }
  return sums;
}

void Design::scale(const ColumnSums& sums, double total, bool standardize) {
  const Index p = n_features();
  require(!standardize || sums.second.topRows(p).any() || !sums.first.topRows(p).any(),
          "X's values are too small to square. Rescale them.");
  coordinates_.unit_gain = !standardize;
  for (Index j = 0; j < p; ++j) {
    const double mean = has_intercept() ? sums.first(j, 0) / total : 0;
    const double square = sums.second(j, 0) / total, variance = square - mean * mean;
    // A column that varies by no more than its own rounding is constant.
    const double rounding = 1e-15 * coordinates_.shift[j] * coordinates_.gain[j];
    const bool varies = variance > std::max(1e-13 * square, rounding * rounding);
    const double size = varies ? std::sqrt(variance) : 0;
    coordinates_.sizes[j] = standardize ? varies : size;
    if (standardize) coordinates_.gain[j] = varies ? coordinates_.gain[j] / size : 0;
  }
}

bool suits_gram(double n, double p, double n_stored) {
  if (p <= 256 && n * p * p <= 1e9) return true;
  return p <= std::min<double>(n, kMostGramFeatures) && n_stored >= n * p / 10;
}

Table Design::scores(Rows rows, const Coefs& w, bool squared) const {
  Table out(rows.size(), w.cols());
  for_each(rows, w.cols(), [&](Block& block, Index position) {
    if (squared) block.square();
    block.scores(w, &out(position, 0));
  });
  return out;
}

std::pair<Vector, Vector> Design::scores_and_squares(Rows rows, const Coefs& w,
                                                     const Coefs& v) const {
  Vector scores(rows.size()), squares(rows.size());
  for_each(rows, 2, [&](Block& block, Index position) {
    block.scores(w, &scores[position]);
    block.square();
    block.scores(v, &squares[position]);
  });
  return {std::move(scores), std::move(squares)};
}

Coefs Design::accumulate(Rows rows, const Table& factors) const {
  return sum<Coefs>(rows, factors.cols(), Coefs::Zero(n_features() + 1, factors.cols()),
                    [&](Coefs& sums, Block& block, Index position) {
                      block.accumulate(&factors(position, 0), sums);
                    });
}

Table Design::gather(Rows rows) const {
  Table out(rows.size(), n_features());
  for_each(rows, 1, [&](Block& block, Index position) {
    const Index size = block.rows().size();
    out.middleRows(position, size) = block.panel().topLeftCorner(size, n_features());
  });
  return out;
}

Design Design::with_rows(const Table& features) const {
  const Index n = features.rows(), p = n_features();
  const DenseCells<double> cells(features.data(), p, n, p, false);
  Design design(std::make_shared<DenseMatrix<double>>(cells, n, p), workers_);
  design.uses_gram = uses_gram;
  design.coordinates_.constant = coordinates_.constant;
  return design;
}

Vector Design::spans(Rows rows) const {
  struct Bounds {
    Vector low, high;
    void operator+=(const Bounds& other) {
      low = low.cwiseMin(other.low);
      high = high.cwiseMax(other.high);
    }
  };
  const Vector infinite = Vector::Constant(n_features(), kInfinity);
  const Bounds all =
      sum(rows, 2, Bounds{infinite, -infinite}, [&](Bounds& own, Block& block, Index) {
        const Table& z = block.panel();
        for (Index i = 0; i < block.rows().size(); ++i) {
          own.low = own.low.cwiseMin(z.row(i).head(n_features()).transpose());
          own.high = own.high.cwiseMax(z.row(i).head(n_features()).transpose());
        }
      });
  return all.high - all.low;
}

void Design::find_bad_cell() const {
  for (const double limit : {kInfinity, 1e140}) {
    for (Index row = 0; row < n_rows(); ++row) x_->check_row(row, limit);
  }
}

}  // namespace sprl
