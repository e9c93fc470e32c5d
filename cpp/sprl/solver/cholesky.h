#pragma once

#include "sprl/base/workers.h"

namespace sprl {

// A = L L', blocked over `add_product`.
class Cholesky {
 public:
  // Room for a size x size matrix, whose lower triangle the caller fills before `factor`.
  Eigen::Block<Table> reset(Index size);

  // Returns false if some pivot is not above its entry of `least_pivots`.
  bool factor(const Vector& least_pivots, Workers& workers);

  // v = inverse(A) v
  void solve(Eigen::Ref<Table> v) const;

  // v = inverse(L) v, for a multiple of 4 columns. A shorter v stands for its last rows, below
  // zeros.
  void forward(Eigen::Ref<Table> v) const;

  // v = inverse(L') v, for a multiple of 4 columns.
  void backward(Eigen::Ref<Table> v) const;

  double inverse_trace(Workers& workers) const;

 private:
  Index size_ = 0;
  Table lower_;
};

}  // namespace sprl
