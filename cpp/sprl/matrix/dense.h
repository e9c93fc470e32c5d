#pragma once

#include <algorithm>
#include <cmath>

#include "sprl/base/errors.h"
#include "sprl/base/product.h"
#include "sprl/matrix/dense_cells.h"

namespace sprl {

// One score a row is bound by memory, so it reads X in place. Several go through the panel.
template <class Scalar>
class DenseBlock final : public Block {
 public:
  DenseBlock(const DenseCells<Scalar>& x, Index n_features, Index capacity,
             const Coordinates& coordinates)
      : Block(n_features, capacity, coordinates), x_(x), buffer_(n_features) {}

  void look_ahead() override {
    for (int line = 0; line < 14 && x_.by_rows() && fetched_rows_ < upcoming_.size(); ++line) {
      Eigen::internal::prefetch(x_.row(upcoming_[fetched_rows_]) + fetched_cells_);
      fetched_cells_ += 64 / sizeof(Scalar);
      if (fetched_cells_ >= n_features_) {
        fetched_cells_ = 0;
        ++fetched_rows_;
      }
    }
  }

  void scores(const Coefs& w, double* out) override {
    const Index size = rows_.size(), width = w.cols(), p = n_features_;
    if (width > 1) {
      const Table& z = panel();
      std::fill_n(out, size * width, 0.0);
      add_product(size, width, p + 1, {z.data(), z.cols(), 1}, w.data(), width, out, width, 1,
                  Part::kAll, [this] { look_ahead(); });
    } else if (gathered_) {
      Eigen::Map<Vector>(out, size).noalias() = panel().topLeftCorner(size, p + 1) * flat(w);
    } else {
      std::fill_n(out, size, coordinates_.constant * w(p, 0));
      if (squared_) return add_scores<true>(w.data(), out);
      buffer_ = flat(w).head(p).cwiseProduct(coordinates_.gain);
      add_scores<false>(buffer_.data(), out);
    }
  }

  void accumulate(const double* factors, Coefs& sums) override {
    const Index size = rows_.size(), width = sums.cols(), p = n_features_;
    const Eigen::Map<const Vector> column(factors, size);
    if (width > 1) {
      const Table& z = panel();
      add_product(p + 1, width, size, {z.data(), 1, z.cols()}, factors, width, sums.data(), width,
                  1, Part::kAll, [this] { look_ahead(); });
    } else if (gathered_) {
      flat(sums).noalias() += panel().topLeftCorner(size, p + 1).transpose() * column;
    } else {
      sums(p, 0) += coordinates_.constant * column.sum();
      if (squared_) return add_sums<true>(factors, sums.data());
      buffer_.setZero();
      add_sums<false>(factors, buffer_.data());
      flat(sums).head(p) += buffer_.cwiseProduct(coordinates_.gain);
    }
  }

 private:
  // Unsquared entries leave the gain to the caller, who applies it once a column.
  template <bool kSquared>
  static double entry(Scalar x, double shift, double gain) {
    const double z = x - shift;
    return kSquared ? (z * gain) * (z * gain) : z;
  }

  const Scalar* row(Index i) const { return x_.row(rows_[std::min(i, rows_.size() - 1)]); }

  // Kernels take four rows at a time, one from each quarter: four plain streams through memory.
  Index quarter() const { return (rows_.size() + 3) / 4; }

  // Row i. Scattered rows defeat the processor's own prefetching, so this asks for a later one.
  EIGEN_ALWAYS_INLINE const Scalar* take(Index i, Index ahead = 2) const {
    if (rows_.is_range()) return row(i);
    const Scalar* x = row(i + ahead);
    const Index length = std::min<Index>(n_features_, 1024 / sizeof(Scalar));
    for (Index j = 0; j < length; j += 64 / sizeof(Scalar)) Eigen::internal::prefetch(x + j);
    return row(i);
  }

  // Column-major kernels take four columns at a time. Past the last, they repeat it at no weight.
  struct Quartet {
    const Scalar* x[4];  // the loaded rows' cells, contiguous
    double shift[4];
    double gain[4];
  };

  template <bool kSquared>
  static double at(const Quartet& z, Index i, int k) {
    return entry<kSquared>(z.x[k][i], z.shift[k], z.gain[k]);
  }

  Quartet pick(Index first) const {
    const Rows rows = rows_;
    const Index size = rows.size(), last = n_features_ - 1;
    if (!rows.is_range()) picked_.resize(4 * capacity_);
    Quartet four;
    for (int k = 0; k < 4; ++k) {
      const Index j = std::min(first + k, last);
      const Scalar *x = x_.column(j), *next = x_.column(std::min(j + 4, last));
      four.shift[k] = coordinates_.shift[j];
      four.gain[k] = first + k <= last ? coordinates_.gain[j] : 0;
      if (rows.is_range()) {
        for (Index i = 0; i < size; i += 64 / sizeof(Scalar)) {
          Eigen::internal::prefetch(next + rows[i]);
        }
        four.x[k] = x + rows[0];
        continue;
      }
      Scalar* cells = picked_.data() + k * capacity_;
      for (Index i = 0; i < size; ++i) {
        Eigen::internal::prefetch(next + rows[i]);
        cells[i] = x[rows[i]];
      }
      four.x[k] = cells;
    }
    return four;
  }

  template <bool kSquared>
  void add_scores(const double* w, double* out) const {
    const double *shift = coordinates_.shift.data(), *gain = coordinates_.gain.data();
    const Index size = rows_.size(), p = n_features_;
    if (!x_.by_rows()) {
      for (Index j = 0; j < p; j += 4) {
        const Quartet z = pick(j);
        const auto weight = [&](int k) { return j + k < p ? w[j + k] : 0.0; };
        const double w0 = weight(0), w1 = weight(1), w2 = weight(2), w3 = weight(3);
#pragma omp simd
        for (Index i = 0; i < size; ++i) {
          out[i] += at<kSquared>(z, i, 0) * w0 + at<kSquared>(z, i, 1) * w1 +
                    at<kSquared>(z, i, 2) * w2 + at<kSquared>(z, i, 3) * w3;
        }
      }
      return;
    }
    for (Index i = 0, step = quarter(); i < step; ++i) {
      const Scalar *x0 = take(i), *x1 = take(i + step), *x2 = take(i + 2 * step),
                   *x3 = take(i + 3 * step);
      double s0 = 0, s1 = 0, s2 = 0, s3 = 0;
#pragma omp simd reduction(+ : s0, s1, s2, s3)
      for (Index j = 0; j < p; ++j) {
        s0 += entry<kSquared>(x0[j], shift[j], gain[j]) * w[j];
        s1 += entry<kSquared>(x1[j], shift[j], gain[j]) * w[j];
        s2 += entry<kSquared>(x2[j], shift[j], gain[j]) * w[j];
        s3 += entry<kSquared>(x3[j], shift[j], gain[j]) * w[j];
      }
      const double sums[] = {s0, s1, s2, s3};
      for (Index k = 0; k < 4 && i + k * step < size; ++k) out[i + k * step] += sums[k];
    }
  }

  template <bool kSquared>
  void add_sums(const double* factors, double* sums) const {
    const double *shift = coordinates_.shift.data(), *gain = coordinates_.gain.data();
    const Index size = rows_.size(), p = n_features_;
    if (!x_.by_rows()) {
      for (Index j = 0; j < p; j += 4) {
        const Quartet z = pick(j);
        double s0 = 0, s1 = 0, s2 = 0, s3 = 0;
#pragma omp simd reduction(+ : s0, s1, s2, s3)
        for (Index i = 0; i < size; ++i) {
          s0 += at<kSquared>(z, i, 0) * factors[i];
          s1 += at<kSquared>(z, i, 1) * factors[i];
          s2 += at<kSquared>(z, i, 2) * factors[i];
          s3 += at<kSquared>(z, i, 3) * factors[i];
        }
        const double found[] = {s0, s1, s2, s3};
        for (Index k = 0; k < 4 && j + k < p; ++k) sums[j + k] += found[k];
      }
      return;
    }
    const auto factor = [&](Index i) { return i < size ? factors[i] : 0.0; };
    for (Index i = 0, step = quarter(); i < step; ++i) {
      const Scalar *x0 = take(i), *x1 = take(i + step), *x2 = take(i + 2 * step),
                   *x3 = take(i + 3 * step);
      const double f0 = factor(i), f1 = factor(i + step), f2 = factor(i + 2 * step),
                   f3 = factor(i + 3 * step);
#pragma omp simd
      for (Index j = 0; j < p; ++j) {
        sums[j] += entry<kSquared>(x0[j], shift[j], gain[j]) * f0 +
                   entry<kSquared>(x1[j], shift[j], gain[j]) * f1 +
                   entry<kSquared>(x2[j], shift[j], gain[j]) * f2 +
                   entry<kSquared>(x3[j], shift[j], gain[j]) * f3;
      }
    }
  }

  void gather(Table& panel) const override {
    const double *shift = coordinates_.shift.data(), *gain = coordinates_.gain.data();
    const Index size = rows_.size(), p = n_features_;
    if (!x_.by_rows()) {
      for (Index j = 0; j < p; j += 4) {
        const Quartet z = pick(j);
        const Eigen::Array4d shifts(z.shift), gains(z.gain);
        double* line = &panel(0, j);
        for (Index i = 0, stride = panel.cols(); i < size; ++i) {
          const Eigen::Array4d x(z.x[0][i], z.x[1][i], z.x[2][i], z.x[3][i]);
          Eigen::Array4d::Map(line + i * stride) = (x - shifts) * gains;
        }
      }
      return;
    }
    for (Index i = 0; i < size; ++i) {
      const Scalar* x = take(i, 6);
      double* z = &panel(i, 0);
#pragma omp simd
      for (Index j = 0; j < p; ++j) z[j] = (x[j] - shift[j]) * gain[j];
    }
  }

  const DenseCells<Scalar>& x_;
  Vector buffer_;
  mutable std::vector<Scalar> picked_;
};

template <class Scalar>
class DenseMatrix final : public Matrix {
 public:
  DenseMatrix(DenseCells<Scalar> x, Index n_rows, Index n_features)
      : Matrix(n_rows, n_features, static_cast<double>(n_rows) * n_features, false),
        x_(std::move(x)) {}

  std::unique_ptr<Block> block(Index capacity, const Coordinates& coordinates) const override {
    return std::make_unique<DenseBlock<Scalar>>(x_, n_features, capacity, coordinates);
  }

  bool by_rows() const override { return x_.by_rows(); }
  Reserve* reserve() override { return x_.capacity() > 0 ? &x_ : nullptr; }

  void check_row(Index row, double limit) const override {
    for (Index j = 0; j < n_features; ++j) {
      const double value = by_rows() ? x_.row(row)[j] : x_.column(j)[row];
      if (!(std::abs(value) < limit)) throw BadCell(row, j, value);
    }
  }

 private:
  DenseCells<Scalar> x_;
};

}  // namespace sprl
