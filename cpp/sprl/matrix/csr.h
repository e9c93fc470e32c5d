#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "sprl/base/errors.h"
#include "sprl/matrix/matrix.h"

namespace sprl {

template <class Scalar, class Position>
struct CsrData {
  const Scalar* values;
  const Position* columns;
  const Position* row_starts;
};

template <class Scalar, class Position>
class CsrBlock final : public Block {
 public:
  CsrBlock(CsrData<Scalar, Position> x, Index n_features, Index capacity,
           const Coordinates& coordinates)
      : Block(n_features, capacity, coordinates), x_(x) {}

  void prefetch(Index row) const override {
    for (Index k = x_.row_starts[row]; k < x_.row_starts[row + 1]; k += 8) {
      Eigen::internal::prefetch(x_.values + k);
      Eigen::internal::prefetch(x_.columns + k);
    }
  }

  void scores(const Coefs& w, double* out) override {
    const Index width = w.cols();
    for_each_strip(width, [&](auto lanes, Index offset, auto entry) {
      using Line = decltype(lanes);
      const auto line = [&](Index j) { return Line::Map(w.data() + j * width + offset); };
      for (Index i = 0; i < rows_.size(); ++i) {
        // Four sums, so that no addition waits for the one before.
        Line s0 = coordinates_.constant * line(n_features_), s1 = lanes, s2 = lanes, s3 = lanes;
        Index k = x_.row_starts[rows_[i]];
        const Index end = x_.row_starts[rows_[i] + 1];
        for (; k + 4 <= end; k += 4) {
          s0 += entry(k) * line(x_.columns[k]);
          s1 += entry(k + 1) * line(x_.columns[k + 1]);
          s2 += entry(k + 2) * line(x_.columns[k + 2]);
          s3 += entry(k + 3) * line(x_.columns[k + 3]);
        }
        for (; k < end; ++k) s0 += entry(k) * line(x_.columns[k]);
        Line::Map(out + i * width + offset) = (s0 + s1) + (s2 + s3);
      }
    });
  }

  void accumulate(const double* factors, Coefs& sums) override {
    const Index width = sums.cols();
    for_each_strip(width, [&](auto lanes, Index offset, auto entry) {
      using Line = decltype(lanes);
      const Index stride = Line::SizeAtCompileTime == 1 ? 1 : width;
      double* const first = sums.data() + offset;
      const Position* const columns = x_.columns;
      for (Index i = 0; i < rows_.size(); ++i) {
        const Line factor = Line::Map(factors + i * width + offset);
        const Index end = x_.row_starts[rows_[i] + 1];
        for (Index k = x_.row_starts[rows_[i]]; k < end; ++k) {
          Line::Map(first + columns[k] * stride) += entry(k) * factor;
        }
        Line::Map(first + n_features_ * stride) += coordinates_.constant * factor;
      }
    });
  }

 private:
  // Calls kernel(zero line, first column, entry) on strips whose width the compiler knows.
  template <class Kernel>
  void for_each_strip(Index width, Kernel kernel) const {
    const auto run = [&](auto entry) {
      if (width == 1) return kernel(Eigen::Array<double, 1, 1>::Zero().eval(), 0, entry);
      Index offset = 0;
      for (; offset + 8 <= width; offset += 8) {
        kernel(Eigen::Array<double, 8, 1>::Zero().eval(), offset, entry);
      }
      if (offset < width) kernel(Eigen::Array4d::Zero().eval(), offset, entry);
    };
    if (coordinates_.unit_gain && !squared_) {
      return run([values = x_.values](Index k) -> double { return values[k]; });
    }
    run([x = x_, gain = coordinates_.gain.data(), squared = squared_](Index k) {
      const double z = x.values[k] * gain[x.columns[k]];
      return squared ? z * z : z;
    });
  }

  void gather(Table& panel) const override {
    panel.topRows(rows_.size()).setZero();
    for (Index i = 0; i < rows_.size(); ++i) {
      for (Index k = x_.row_starts[rows_[i]]; k < x_.row_starts[rows_[i] + 1]; ++k) {
        panel(i, x_.columns[k]) = x_.values[k] * coordinates_.gain[x_.columns[k]];
      }
    }
  }

  CsrData<Scalar, Position> x_;
};

template <class Scalar, class Position>
class CsrMatrix final : public Matrix {
 public:
  // `row_starts` has n_rows + 1 entries; `values` and `columns` have `capacity`.
  CsrMatrix(CsrData<Scalar, Position> x, Index n_rows, Index n_features, Index capacity)
      : Matrix(n_rows, n_features, static_cast<double>(x.row_starts[n_rows]), true), x_(x) {
    const Index n_entries = x.row_starts[n_rows];
    require(x.row_starts[0] == 0 && n_entries <= capacity &&
                std::is_sorted(x.row_starts, x.row_starts + n_rows + 1),
            "X is a malformed CSR matrix: indptr must rise from 0 to the number of entries");
    std::make_unsigned_t<Position> largest = 0;  // unsigned, so that negatives are large too
    for (Index k = 0; k < n_entries; ++k) {
      largest = std::max<decltype(largest)>(largest, x.columns[k]);
    }
    require(n_entries == 0 || (static_cast<Position>(largest) >= 0 &&
                               static_cast<Position>(largest) < n_features),
            "X is a malformed CSR matrix: a column index is out of range");
  }

  bool has_duplicates() const override {
    std::vector<Index> last_row(n_features, -1);
    bool found = false;
    for (Index row = 0; row < n_rows && !found; ++row) {
      for (Index k = x_.row_starts[row], end = x_.row_starts[row + 1]; k < end; ++k) {
        found |= std::exchange(last_row[x_.columns[k]], row) == row;
      }
    }
    return found;
  }

  std::unique_ptr<Block> block(Index capacity, const Coordinates& coordinates) const override {
    return std::make_unique<CsrBlock<Scalar, Position>>(x_, n_features, capacity, coordinates);
  }

  void check_row(Index row, double limit) const override {
    for (Index k = x_.row_starts[row]; k < x_.row_starts[row + 1]; ++k) {
      if (!(std::abs(x_.values[k]) < limit)) throw BadCell(row, x_.columns[k], x_.values[k]);
    }
  }

 private:
  CsrData<Scalar, Position> x_;
};

}  // namespace sprl
