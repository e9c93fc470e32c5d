#include "sprl/solver/cholesky.h"

#include <algorithm>
#include <cmath>

#include "sprl/base/product.h"

namespace sprl {
namespace {

constexpr Index kPanel = 48;  // columns of L found together
constexpr Index kStep = 4;    // rows of a triangular solve found together

}  // namespace

Eigen::Block<Table> Cholesky::reset(Index size) {
  if (size != size_) lower_.setZero(size, round_up(size, 8) + 4);
  size_ = size;
  return lower_.topLeftCorner(size, size);
}

bool Cholesky::factor(const Vector& least_pivots, Workers& workers) {
  const Index stride = lower_.cols();
  Table upper(kPanel, stride);  // a panel of L', whose rows vectorise
  for (Index first = 0; first < size_; first += kPanel) {
    const Index width = std::min(kPanel, size_ - first), rest = size_ - first;
    const Index padded = round_up(rest, 4);
    upper.topLeftCorner(width, rest) = lower_.block(first, first, rest, width).transpose();
    upper.block(0, rest, width, padded - rest).setZero();
    for (Index group = 0; group < width; group += kStep) {
      const Index end = std::min(group + kStep, width);
      add_product(end - group, padded - group, group, {&upper(0, group), 1, stride},
                  &upper(0, group), stride, &upper(group, group), stride, -1);
      for (Index i = group; i < end; ++i) {
        auto row = upper.row(i).segment(i, rest - i);
        for (Index k = group; k < i; ++k) row -= upper(k, i) * upper.row(k).segment(i, rest - i);
        if (!(row[0] > least_pivots[first + i])) return false;
        row *= 1 / std::sqrt(row[0]);
      }
    }
    lower_.block(first, first, rest, width) = upper.topLeftCorner(width, rest).transpose();

    const Index trailing = rest - width;
    const int n_shards = workers.shards_for(trailing * trailing * width / 40.0);
    workers.parallel_for(trailing, 12, n_shards, [&](int, Index at, Index size) {
      const double* strip = &upper(0, width + at);
      const Index corner = first + width + at;
      add_product(trailing - at, round_up(size, 4), width, {strip, 1, stride}, strip, stride,
                  &lower_(corner, corner), stride, -1);
    });
  }
  return true;
}

void Cholesky::forward(Eigen::Ref<Table> v) const {
  const Index size = v.rows();
  const auto lower = lower_.block(size_ - size, size_ - size, size, size);
  for (Index group = 0; group < size; group += 2 * kStep) {
    const Index end = std::min(group + 2 * kStep, size);
    add_product(end - group, v.cols(), group, {lower.row(group).data(), lower_.cols(), 1}, v.data(),
                v.outerStride(), &v(group, 0), v.outerStride(), -1);
    for (Index i = group; i < end; ++i) {
      for (Index k = group; k < i; ++k) v.row(i) -= lower(i, k) * v.row(k);
      v.row(i) *= 1 / lower(i, i);
    }
  }
}

double Cholesky::inverse_trace(Workers& workers) const {
  constexpr Index kStrip = 24;
  Vector sums(size_ / kStrip + 1);
  sums.setZero();
  const int n_shards = workers.shards_for(size_ * size_ * size_ / 60.0);
  workers.parallel_for(size_, kStrip, n_shards, [&](int, Index first, Index) {
    Table columns = Table::Identity(size_ - first, kStrip);
    forward(columns);
    sums[first / kStrip] = columns.squaredNorm();
  });
  return sums.sum();
}

void Cholesky::backward(Eigen::Ref<Table> v) const {
  for (Index end = size_; end > 0; end -= 2 * kStep) {
    const Index group = std::max<Index>(end - 2 * kStep, 0);
    for (Index i = end - 1; i >= group; --i) {
      for (Index k = i + 1; k < end; ++k) v.row(i) -= lower_(k, i) * v.row(k);
      v.row(i) *= 1 / lower_(i, i);
    }
    add_product(group, v.cols(), end - group, {&lower_(group, 0), 1, lower_.cols()}, &v(group, 0),
                v.outerStride(), v.data(), v.outerStride(), -1);
  }
}

void Cholesky::solve(Eigen::Ref<Table> v) const {
  if (v.cols() > 1) {
    forward(v);
    return backward(v);
  }
  Eigen::Map<Vector> column(v.data(), size_);
  const auto lower = lower_.topLeftCorner(size_, size_).triangularView<Eigen::Lower>();
  lower.solveInPlace(column);
  lower.transpose().solveInPlace(column);
}

}  // namespace sprl
