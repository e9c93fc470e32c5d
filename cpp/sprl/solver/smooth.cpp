#include "sprl/solver/smooth.h"

#include <cmath>

#include "sprl/solver/rough_gram.h"
#include "sprl/solver/sample.h"

namespace sprl {

constexpr double kStaleChange = 0.4;  // A rough estimate outlasts leaving a third of the rows out.

LossSums SmoothSolver::evaluate(Rows rows, const VectorView& row_weights, const Coefs& w) {
  const Index width = w.cols();
  const LossSums zero{{0, Coefs::Zero(w.rows(), width)}};
  return design_.sum(rows, 4.0 * width, zero, [&](LossSums& sums, Block& block, Index) {
    const Index m = block.rows().size();
    Table scores(m, width), slopes(m, width);
    Vector values(m), curvatures(m), weights(m);
    for (Index i = 0; i < m; ++i) weights[i] = row_weights[block.rows()[i]];
    block.scores(w, scores.data());
    loss_->differentiate(block.rows(), scores.data(), values.data(), slopes.data(),
                         curvatures.data());
    sums.loss.value += weights.dot(values);
    sums.curvature += weights.dot(curvatures);
    if ((weights.array() != 1).any()) slopes.array().colwise() *= weights.array();
    block.accumulate(slopes.data(), sums.loss.slope);
  });
}

Minimum SmoothSolver::solve_from_sample(const Evaluate& all_rows, const VectorView& row_weights,
                                        const Penalty& penalty) {
  if (Reserve* reserve = design_.reserve(); reserve && !reserve->holds(0)) {
    RowList rows = nonzero_rows(sample_weights(Vector::Ones(design_.n_rows())));
    rows.resize(std::min<size_t>(rows.size(), reserve->capacity()));
    reserve->fill(rows, design_.workers());
  }
  const Vector weights = sample_weights(row_weights);
  const RowList rows = nonzero_rows(weights);
  const auto normal = NormalMatrix::create(design_);
  normal->reweight(weights);
  return minimise_from_sample(
      all_rows, [&](const Coefs& w) { return evaluate(rows, weights, w); }, penalty, *normal,
      row_weights.sum(), tolerance, w_);
}

bool SmoothSolver::solve(const VectorView& row_weights, const Penalty& penalty) {
  const RowList rows = nonzero_rows(row_weights);
  const auto all_rows = [&](const Coefs& w) { return evaluate(rows, row_weights, w); };
  Minimum minimum;
  if (uses_sample) {
    minimum = solve_from_sample(all_rows, row_weights, penalty);
  } else {
    if (!is_rough || rows.empty()) {
      normal_->reweight(row_weights);
      rough_weight_ = 0;
    } else if (std::abs(row_weights.sum() - rough_weight_) > kStaleChange * rough_weight_) {
      normal_->set_sums(rough_gram(design_, rows, row_weights));
      rough_weight_ = row_weights.sum();
    }
    // A long memory pays only while it is small beside X.
    const size_t memory = rows.size() * design_.row_length() > 50.0 * w_.rows() ? 12 : 4;
    minimum = minimise(all_rows, penalty, *normal_, row_weights.sum(), tolerance, memory, w_);
  }
  w_ = std::move(minimum.w);
  total_loss_ = minimum.loss;
  return minimum.converged;
}

}  // namespace sprl
