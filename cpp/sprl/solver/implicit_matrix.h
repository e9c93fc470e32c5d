#pragma once

#include "sprl/solver/normal_matrix.h"

namespace sprl {

// For wide or sparse X: keeps only the diagonal, and solves by conjugate gradients.
class ImplicitMatrix : public NormalMatrix {
 public:
  explicit ImplicitMatrix(const Design& design) : NormalMatrix(design) { clear(); }

  bool solve(Coefs& rhs, double tolerance, Coefs& x) const override;
  Vector variances(Rows rows) const override;
  double degrees_of_freedom() const override;
  Table sums() const override { return sums_.table(); }

 protected:
  // Those of the centred Z' D Z, or what stands for them.
  virtual Vector eigenvalues() const { return centred_diagonal_; }

 private:
  ValueAndSlope add_rows(Rows rows, const double* changes, const ValueAndSlope& zero,
                         const Visitor& visit) override;
  void clear() override { sums_ = ColumnSums::zero(design_.n_features()); }
  void assign(const Table& sums) override { sums_ = ColumnSums::from_table(sums); }
  Vector column_sums() const override { return flat(sums_.first); }
  Vector diagonal() const override { return flat(sums_.second); }
  void factor_centred() override;
  void apply_centred_inverse(Eigen::Ref<Table> v) const override;

  Coefs times(Rows active, const Coefs& v) const;

  ColumnSums sums_;
  Vector centred_diagonal_;
  Vector preconditioner_;
};

}  // namespace sprl
