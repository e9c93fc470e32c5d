#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <limits>
#include <vector>

namespace sprl {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Table = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Flags = Eigen::Array<bool, Eigen::Dynamic, 1>;
using VectorView = Eigen::Ref<const Vector>;
using Labels = Eigen::VectorXi;
using RowList = std::vector<Index>;

// A linear model: one row a feature, then one for the intercept; `padded_width` columns.
using Coefs = Table;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Logs are floored here before `exp`, so that results stay normal numbers, and so stay quick.
inline constexpr double kLeastLog = -600;
inline constexpr double kLeastProbability = 1e-280;

inline Index round_up(Index value, Index step) { return (value + step - 1) / step * step; }

// Tables with several scores a row are padded with zero columns to whole SIMD registers.
inline Index padded_width(Index n_scores) { return n_scores == 1 ? 1 : round_up(n_scores, 4); }

// Two classes share one score.
inline Index score_count(Index n_classes) { return n_classes == 2 ? 1 : n_classes; }

inline Eigen::Map<Vector> flat(Table& table) { return {table.data(), table.size()}; }
inline Eigen::Map<const Vector> flat(const Table& table) { return {table.data(), table.size()}; }
inline double dot(const Table& a, const Table& b) { return flat(a).dot(flat(b)); }

// Ascending row numbers: a range, or a view of a list.
class Rows {
 public:
  Rows() = default;
  Rows(Index first, Index size) : first_(first), size_(size) {}
  Rows(const Index* list, Index size) : list_(list), size_(size) {
    if (size > 0 && list[size - 1] - list[0] == size - 1) *this = Rows(list[0], size);
  }
  Rows(const RowList& list) : Rows(list.data(), static_cast<Index>(list.size())) {}

  Index size() const { return size_; }
  bool is_range() const { return list_ == nullptr; }
  Index operator[](Index i) const { return list_ ? list_[i] : first_ + i; }
  Rows slice(Index begin, Index size) const {
    return list_ ? Rows(list_ + begin, size) : Rows(first_ + begin, size);
  }

 private:
  const Index* list_ = nullptr;
  Index first_ = 0;
  Index size_ = 0;
};

inline RowList nonzero_rows(const VectorView& values) {
  RowList rows(values.size());
  Index count = 0;
  for (Index i = 0; i < values.size(); ++i) {
    rows[count] = i;
    count += values[i] != 0;
  }
  rows.resize(count);
  return rows;
}

}  // namespace sprl
