#include "sprl/solver/low_rank_matrix.h"

#include "sprl/base/product.h"

namespace sprl {

void LowRankMatrix::factor_centred() {
  const Index rank = spectrum_->directions.cols();
  const Vector values = eigenvalues();
  const auto tail = values.tail(values.size() - rank);
  leading_inverses_ = (values.head(rank).array() + ridge_).inverse();
  // A gradient meets each eigenvalue in proportion to its size, and n rows spread them all further.
  const double typical = tail.dot(tail / tail.sum()) + tail.sum() / (n_active_ + 1);
  tail_inverse_ = 1 / (typical + ridge_);
}

void LowRankMatrix::apply_centred_inverse(Eigen::Ref<Table> v) const {
  const Table& directions = spectrum_->directions;
  const Index p = directions.rows(), rank = directions.cols();
  Table along = Table::Zero(v.cols(), rank);
  add_product(v.cols(), rank, p, {v.data(), 1, v.outerStride()}, directions.data(), rank,
              along.data(), rank);
  along.array().rowwise() *= leading_inverses_.transpose().array() - tail_inverse_;
  v *= tail_inverse_;
  v += directions.lazyProduct(along.transpose());
}

Vector LowRankMatrix::variances(Rows rows) const {
  const Index rank = spectrum_->directions.cols();
  const Vector values = eigenvalues();
  const auto tail = values.tail(values.size() - rank).array();
  // The rest of a row is taken to spread over the other directions as the rows do on average.
  Vector inverses(rank + 1);
  inverses << leading_inverses_, (tail / (tail + ridge_)).sum() / tail.sum();
  Vector out(rows.size());
  for (Index i = 0; i < rows.size(); ++i) out[i] = spectrum_->squares.row(rows[i]).dot(inverses);
  return out.array() + (total_ > 0 ? 1 / total_ : 0);
}

}  // namespace sprl
