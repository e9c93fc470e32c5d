#pragma once

#include <optional>

#include "sprl/solver/cholesky.h"
#include "sprl/solver/normal_matrix.h"

namespace sprl {

// Keeps Z' D Z, and solves exactly. A singular system gets its solution of least norm.
class GramMatrix final : public NormalMatrix {
 public:
  explicit GramMatrix(const Design& design) : NormalMatrix(design) { clear(); }

  bool solve(Coefs& rhs, double tolerance, Coefs& x) const override;
  Vector variances(Rows rows) const override;
  double degrees_of_freedom() const override;
  Table sums() const override;

  // R v as a linear model, where |R' z|^2 is z's variance without the intercept's share. For
  // random signs v, a row's squared scores estimate that variance (Hutchinson 1990).
  Coefs times_inverse_root(const Table& v) const;

 private:
  ValueAndSlope add_rows(Rows rows, const double* changes, const ValueAndSlope& zero,
                         const Visitor& visit) override;
  void clear() override;
  void assign(const Table& sums) override;
  Vector column_sums() const override { return sums_.row(sums_.rows() - 1).head(sums_.rows()); }
  Vector diagonal() const override { return sums_.diagonal(); }
  void factor_centred() override;
  void apply_centred_inverse(Eigen::Ref<Table> v) const override;

  void write_centred(Eigen::Ref<Table> lower) const;

  Table sums_;  // the lower triangle counts
  Cholesky cholesky_;
  std::optional<Eigen::MatrixXd> inverse_root_;  // R R' is the pseudo-inverse, if Cholesky failed
};

}  // namespace sprl
