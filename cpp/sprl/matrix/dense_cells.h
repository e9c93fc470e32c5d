#pragma once

#include <algorithm>
#include <utility>

#include "sprl/matrix/matrix.h"

namespace sprl {

// Where the cells of a dense X lie: in contiguous rows, or in contiguous columns.
template <class Scalar>
class DenseCells final : public Reserve {
 public:
  explicit DenseCells(std::vector<const Scalar*> columns) : columns_(std::move(columns)) {}

  // Row i starts at data + i * step.
  DenseCells(const Scalar* data, Index step, Index n_rows, Index n_features, bool on_disk)
      : data_(data), step_(step), n_rows_(n_rows), n_features_(n_features) {
    // A sixteenth of X; of a huge X, no more than a fit's own values for each row take.
    const double bytes = std::max(256e6, 64.0 * n_rows), row_bytes = sizeof(Scalar) * n_features;
    if (on_disk) capacity_ = static_cast<Index>(std::min({n_rows / 16.0, bytes / row_bytes, 2e9}));
  }

  bool by_rows() const { return columns_.empty(); }
  const Scalar* column(Index j) const { return columns_[j]; }
  const Scalar* row(Index i) const {
    return holds(i) ? held_.data() + slots_[i] * n_features_ : data_ + i * step_;
  }

  Index capacity() const override { return capacity_; }
  bool holds(Index row) const override { return !slots_.empty() && slots_[row] >= 0; }

  void fill(const RowList& rows, Workers& workers) override {
    const Index size = static_cast<Index>(rows.size());
    slots_.assign(n_rows_, -1);
    held_.resize(size * n_features_);
    workers.parallel_for(size, 1024, 1, [&](int, Index first, Index count) {
      for (Index slot = first; slot < first + count; ++slot) {
        std::copy_n(row(rows[slot]), n_features_, held_.data() + slot * n_features_);
        slots_[rows[slot]] = static_cast<std::int32_t>(slot);
      }
    });
  }

 private:
  std::vector<const Scalar*> columns_;

  const Scalar* data_ = nullptr;
  Index step_ = 0;
  Index n_rows_ = 0;
  Index n_features_ = 0;

  Index capacity_ = 0;
  std::vector<std::int32_t> slots_;  // each row's place in `held_`, or -1
  std::vector<Scalar> held_;
};

}  // namespace sprl
