#pragma once

#include <functional>
#include <memory>

#include "sprl/matrix/design.h"

namespace sprl {

// A = Z' D Z + ridge I, for row weights D that change a few at a time. The intercept has no ridge.
// Every solver's curvature has this form.
class NormalMatrix {
 public:
  // Adds a block's share to a sum over rows, given the change in each row's weight.
  using Visitor = std::function<void(ValueAndSlope&, Block&, const double* changes)>;

  // A Gram matrix where one suits the design; else products with X.
  static std::unique_ptr<NormalMatrix> create(const Design& design);

  explicit NormalMatrix(const Design& design)
      : design_(design), weights_(Vector::Zero(design.n_rows())) {}
  virtual ~NormalMatrix() = default;

  // Sets D, reading only the rows whose weight changed.
  void reweight(const VectorView& weights) { reweight(weights, design_.all_rows(), nullptr, {}); }
  // The same, if only a `range` of rows has changed. The caller keeps its own weighted `sum` over
  // rows current through `visit`, which sees those rows while they are in cache.
  void reweight(const VectorView& weights, Rows range, ValueAndSlope* sum, const Visitor& visit);
  const Vector& weights() const { return weights_; }
  const Design& design() const { return design_; }

  // The sums over rows that stand for Z' D Z. Those of disjoint sets of rows add up, and a matrix
  // that is given their total can `factor` and `precondition` with no rows of its own.
  virtual Table sums() const = 0;
  void set_sums(const Table& sums) {
    assign(sums);
    weights_.setZero();  // The next `reweight` starts afresh.
    n_active_ = 0;
    factored_ = false;
  }

  // Call after `reweight` and before the methods below. A factor whose ridge is within a ratio of
  // `slack` of this one is kept.
  void factor(double ridge, double slack = 1);
  double ridge() const { return ridge_; }

  // An approximation of inverse(A) v that is symmetric and positive semi-definite.
  Coefs precondition(const Coefs& v) const;

  // Returns x with A x = rhs, for one column, and leaves rhs - A x in `rhs`. An iterative solve
  // stops once rhs' precondition(rhs) <= tolerance, and reports whether it got there.
  virtual bool solve(Coefs& rhs, double tolerance, Coefs& x) const = 0;

  // z' inverse(A) z, or an estimate, for each of `rows`: times its weight, a row's pull on its own
  // score.
  virtual Vector variances(Rows rows) const = 0;

  // The same, roughly, as if the columns were uncorrelated. It reads each row at most once.
  virtual Vector diagonal_variances(Rows rows) const;

  // The trace of the hat matrix, without the intercept's 1.
  virtual double degrees_of_freedom() const = 0;

 protected:
  // Visits `rows`, whose weights all fall, or none do, by `changes`, and adds them to own sums.
  virtual ValueAndSlope add_rows(Rows rows, const double* changes, const ValueAndSlope& zero,
                                 const Visitor& visit) = 0;
  virtual void clear() = 0;
  virtual void assign(const Table& sums) = 0;
  // Z' D 1 and the diagonal of Z' D Z.
  virtual Vector column_sums() const = 0;
  virtual Vector diagonal() const = 0;

  // With the intercept eliminated, A becomes the covariance form Z' D Z - total mean mean' + ridge.
  virtual void factor_centred() = 0;
  virtual void apply_centred_inverse(Eigen::Ref<Table> v) const = 0;

  const Design& design_;
  Vector weights_;
  Index n_active_ = 0;  // rows of nonzero weight
  double ridge_ = 0;
  double total_ = 0;  // of the weights; 0 without an intercept
  Vector mean_;

 private:
  struct Changes;
  Changes take_changes(const VectorView& weights, Rows range);
  void add(const Changes& changes, ValueAndSlope* sum, const Visitor& visit);
  void add(Rows rows, const double* changes, ValueAndSlope* sum, const Visitor& visit);
  // From no rows, adds even those of weight 0 if that is quicker than listing the others.
  bool add_all(const VectorView& weights, ValueAndSlope* sum, const Visitor& visit);
  void forget(ValueAndSlope* sum);

  Vector peak_diagonal_;
  bool factored_ = false;
};

// A sum over rows, with the sum of a NormalMatrix::Visitor beside it.
template <class Own>
struct VisitedSum {
  Own own;
  ValueAndSlope visited;

  void operator+=(const VisitedSum& other) {
    own += other.own;
    visited += other.visited;
  }
};

}  // namespace sprl
