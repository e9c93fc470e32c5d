#pragma once

#include "sprl/solver/implicit_matrix.h"

namespace sprl {

// For a dense X with too many columns for a Gram matrix, whose design has a `Spectrum`. Solves are
// iterative, and the leading directions take the columns' correlation out of them.
class LowRankMatrix final : public ImplicitMatrix {
 public:
  explicit LowRankMatrix(const Design& design)
      : ImplicitMatrix(design), spectrum_(design.spectrum) {}

  Vector variances(Rows rows) const override;
  Vector diagonal_variances(Rows rows) const override { return variances(rows); }

 private:
  Vector eigenvalues() const override { return weights_.sum() * spectrum_->eigenvalues; }
  void factor_centred() override;
  void apply_centred_inverse(Eigen::Ref<Table> v) const override;

  std::shared_ptr<const Spectrum> spectrum_;
  Vector leading_inverses_;  // of A's eigenvalues along the directions
  double tail_inverse_ = 0;  // of a typical other one
};

}  // namespace sprl
