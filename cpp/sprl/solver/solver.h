#pragma once

#include "sprl/base/errors.h"
#include "sprl/loss/loss.h"
#include "sprl/solver/normal_matrix.h"

namespace sprl {

// alpha |w|^2 + theta |w - anchor|^2. The intercept is in neither term.
struct Penalty {
  double alpha = 0;
  double theta = 0;
  Coefs anchor;  // zero if empty

  bool pulls() const { return theta > 0 && anchor.size() > 0; }
  double ridge() const { return alpha + theta; }

  double value(const Coefs& w) const {
    const Index size = w.size() - w.cols();
    if (!pulls()) return ridge() * flat(w).head(size).squaredNorm();
    const double pull = (flat(w) - flat(anchor)).head(size).squaredNorm();
    return alpha * flat(w).head(size).squaredNorm() + theta * pull;
  }

  // Adds the gradient to `slope`, and returns the value.
  double add_gradient(const Coefs& w, Coefs& slope) const {
    const Index size = w.size() - w.cols();
    flat(slope).head(size) += 2 * ridge() * flat(w).head(size);
    if (pulls()) flat(slope).head(size) -= 2 * theta * flat(anchor).head(size);
    return value(w);
  }

  Coefs half_gradient(const Coefs& w) const {
    Coefs slope = Coefs::Zero(w.rows(), w.cols());
    add_gradient(w, slope);
    return slope / 2;
  }
};

// The w-step: minimises sum_i weight_i L_i(w) + penalty(w), from the w that it holds.
class Solver {
 public:
  Solver(const Design& design, Index n_scores)
      : design_(design),
        w_(Coefs::Zero(design.n_features() + 1, padded_width(n_scores))),
        normal_(NormalMatrix::create(design)) {}
  virtual ~Solver() = default;

  // Never raises the objective. Returns whether it reached its tolerance.
  virtual bool solve(const VectorView& row_weights, const Penalty& penalty) = 0;

  // A chance to read a `range` of rows for the next solve, while it is still in memory.
  virtual void read_early(const VectorView& /*row_weights*/, Rows /*range*/) {}

  virtual const Loss& loss() const = 0;
  const Design& design() const { return design_; }
  NormalMatrix& normal() { return *normal_; }
  const Coefs& coefs() const { return w_; }
  virtual void restart(const Coefs& w) {
    require(w.rows() == w_.rows() && w.cols() == w_.cols(), "w has the wrong shape");
    w_ = w;
  }

  void check_shapes(const VectorView& row_weights, const Penalty& penalty) const {
    const Coefs& anchor = penalty.anchor.size() > 0 ? penalty.anchor : w_;
    require(anchor.rows() == w_.rows() && anchor.cols() == w_.cols(), "anchor has the wrong shape");
    require(row_weights.size() == design_.n_rows(), "each row needs a weight");
  }

  // sum_i weight_i L_i(w) after the last solve.
  double total_loss() const { return total_loss_; }

  // An iterative solve stops when it estimates that it is within this share of the minimum.
  double tolerance = 1e-10;

 protected:
  const Design& design_;
  Coefs w_;
  std::shared_ptr<NormalMatrix> normal_;
  double total_loss_ = 0;
};

}  // namespace sprl
