#include "sprl/solver/hinge.h"

#include "sprl/base/errors.h"
#include "sprl/solver/hinge_band.h"
#include "sprl/solver/hinge_descent.h"
#include "sprl/solver/hinge_newton.h"

namespace sprl {
namespace {

constexpr double kNewtonGap = 1e-5;
constexpr double kDescentGap = 1e-4;

}  // namespace

HingeSolver::HingeSolver(const Design& design, std::shared_ptr<const HingeLoss> loss)
    : Solver(design, loss->n_scores()),
      loss_(std::move(loss)),
      duals_(Eigen::MatrixXd::Zero(design.n_rows(), loss_->n_scores())),
      n_crossed_(loss_->n_scores()) {
  if (design.uses_gram) return;
  Coefs features = Coefs::Ones(w_.rows(), 1);
  features(design.n_features(), 0) = 0;
  row_norms_ = flat(design.scores(design.all_rows(), features, true));
}

bool HingeSolver::minimise(HingeProblem& problem, Index& n_crossed, double gap) {
  if (!design_.uses_gram) {
    return descend_coordinates(problem, row_norms_, gap) ||
           refine_by_newton(problem, *normal_, gap);
  }
  const Flags within = problem.shortfalls.array() > 0;
  // Up to p + 1 rows end on the margin, and w should move about as far as it last did.
  const Index band = 3 * (design_.n_features() + 1) + 2 * n_crossed + problem.size() / 200;
  const bool solved = solve_in_band(problem, band, gap) || problem.gap_is_within(gap) ||
                      refine_by_newton(problem, *normal_, gap);
  n_crossed = (within != (problem.shortfalls.array() > 0)).count();
  return solved;
}

bool HingeSolver::solve(const VectorView& row_weights, const Penalty& penalty) {
  require(penalty.ridge() > 0, "alpha must be positive for hinge loss, or w is not unique");
  const RowList rows = nonzero_rows(row_weights);
  const Vector caps = row_weights(rows);
  const double gap = std::max(tolerance, design_.uses_gram ? kNewtonGap : kDescentGap);
  const Coefs centres = -penalty.half_gradient(Coefs::Zero(w_.rows(), w_.cols())) / penalty.ridge();
  total_loss_ = 0;
  if (rows.empty()) {
    w_.topRows(design_.n_features()) = centres.topRows(design_.n_features());
    return true;
  }

  bool converged = true;
  for (Index k = 0; k < loss_->n_scores(); ++k) {
    const Vector signs =
        Vector::NullaryExpr(caps.size(), [&](Index i) { return loss_->sign(rows[i], k); });
    HingeProblem problem{
        design_,         rows,           caps,      signs,
        penalty.ridge(), centres.col(k), w_.col(k), duals_(rows, k).cwiseMin(caps)};
    problem.update_shortfalls();
    const double start = problem.primal();
    double loss = problem.loss();
    if (design_.has_intercept() && (signs.array() == signs[0]).all()) {
      // Any intercept large enough is optimal. The least one leaves other rows a chance to enter.
      problem.w = problem.centre;
      problem.update_shortfalls();
      problem.w(design_.n_features(), 0) = signs[0] * problem.shortfalls.maxCoeff();
      problem.duals.setZero();
      w_.col(k) = problem.w;
      loss = 0;
    } else {
      converged &= minimise(problem, n_crossed_[k], gap);
      if (problem.primal() < start) {
        w_.col(k) = problem.w;
        loss = problem.loss();
      }
    }
    duals_.col(k).setZero();
    duals_(rows, k) = problem.duals;
    total_loss_ += loss;
  }
  return converged;
}

}  // namespace sprl
