#include "sprl/noise/label_mixture.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

#include "sprl/base/lbfgs.h"

namespace sprl {
namespace {

using Column = Eigen::ArrayXd;
using Columns = Eigen::ArrayXXd;
using Mixture = LabelMixture;

constexpr double kPi = 3.141592653589793;
// Values are cut here, as they are for a fit, so that their squares stay finite.
constexpr double kFarthest = 1e40;
constexpr double kWildRange = 20;    // The wild component spans this many factors of e.
constexpr double kMostLogTail = 5;   // Beyond this, Student's t is as good as normal.
constexpr double kLeastFreedom = 3;  // A heavier tail would take in the wrong labels too.
constexpr double kDisplacedFreedom = 6;
constexpr double kLeastGain = 0.05;  // in log-likelihood
constexpr int kMostMixtureSteps = 40;
constexpr int kStepsPerFisher = 3;
constexpr Index kMixtureChunk = 512;

double log_student_constant(double freedom) {
  return std::log(std::tgamma((freedom + 1) / 2) / std::tgamma(freedom / 2)) -
         std::log(freedom * kPi) / 2;
}

// The components' densities on some rows, with the terms that their derivatives need. The wild one
// never underflows, so neither does their sum.
struct Densities {
  Densities(const Mixture& mixture, const Mixture::Rows& rows)
      : least_variance(mixture.least_scale * mixture.least_scale),
        inflation(1 + rows.variances.array()),
        centre_basis(inflation.size(), 4),
        scale_basis(inflation.size(), 3),
        values(inflation.size(), Mixture::kComponents) {
    const Index size = inflation.size();
    const auto y = rows.labels.array();
    const auto m = rows.predictions.array();
    residuals = (y - m).max(-kFarthest).min(kFarthest);
    // The curved terms use a bounded copy of the prediction, so that they cannot run away.
    const Column standard =
        ((m - mixture.prediction_centre) / mixture.prediction_spread).max(-1e6).min(1e6);
    const Column bounded = standard * (1 + standard.square() / 4).rsqrt();
    centre_basis << Column::Ones(size), standard, bounded.square(), bounded.cube();
    scale_basis << Column::Ones(size), bounded, bounded.square();

    const Column gaps = (y - mixture.label_median).max(-kFarthest).min(kFarthest);
    const Column above = (gaps > 0).cast<double>();
    const double low = mixture.spread_below, high = mixture.spread_above;
    const Column precision = above / high + (1 - above) / low;
    values.col(Mixture::kUnrelated) =
        (-(gaps * precision).square() / 2).max(kLeastLog).exp() * precision / std::sqrt(2 * kPi);
    values.col(Mixture::kWild) = (kWildRange * (1 + y.abs().min(kFarthest))).inverse();
  }

  void evaluate(const Vector& x) {
    const Column centred = residuals - (centre_basis * x.segment(Mixture::kCentre, 4)).array();
    const Column log_scale = scale_basis * x.segment(Mixture::kLogScale, 3);
    free_variance = (2 * log_scale.max(-50.0).min(50.0)).exp() * inflation;
    variance = free_variance + least_variance;
    skew = std::clamp(x[Mixture::kSkew], -5.0, 5.0);
    freedom = kLeastFreedom + std::exp(std::min(x[Mixture::kLogTail], kMostLogTail));
    // The two sides of the core have the scales exp(skew) and exp(-skew).
    side = 2 * (centred > 0).cast<double>() - 1;
    slope = centred * (std::cosh(2 * skew) - side * std::sinh(2 * skew)) / variance;
    square = slope * centred;
    log_tail = (1 + square / freedom).log();
    const double log_constant = log_student_constant(freedom) - std::log(std::cosh(skew));
    values.col(Mixture::kCore) =
        (log_constant - (freedom + 1) / 2 * log_tail).max(kLeastLog).exp() / variance.sqrt();

    added_variance = std::exp(2 * std::clamp(x[Mixture::kLogDisplacedScale], -50.0, 100.0));
    const Column displaced = centred - x[Mixture::kDisplacement];
    displaced_precision = (variance + added_variance).inverse();
    displaced_slope = displaced * displaced_precision;
    displaced_square = displaced_slope * displaced;
    const Column tail = (1 + displaced_square / kDisplacedFreedom).min(1e30);
    const Column power = tail.cube().square() * tail;
    static_assert(kDisplacedFreedom + 1 == 7);
    values.col(Mixture::kDisplaced) =
        std::exp(log_student_constant(kDisplacedFreedom)) * (displaced_precision / power).sqrt();
  }

  const double least_variance;
  const Column inflation;
  Eigen::MatrixXd centre_basis, scale_basis;
  Columns values;
  Column residuals, free_variance, variance, side, slope, square, log_tail;
  Column displaced_precision, displaced_slope, displaced_square;
  double skew = 0, freedom = 0, added_variance = 0;
};

class MixtureObjective final : public Objective {
 public:
  MixtureObjective(Densities densities, const Vector& weights, const Vector& doubts,
                   const Vector& centre, const Vector& precision)
      : d_(std::move(densities)),
        weights_(weights),
        doubts_(doubts),
        centre_(centre),
        precision_(precision),
        gradients_(weights.size(), Mixture::kParameters) {}

  double evaluate(const Table& parameters, Table& slope) override {
    const Vector x = flat(parameters);
    d_.evaluate(x);
    Columns posterior = d_.values;
    const Column odds = x.tail(Mixture::kComponents - 1).array().min(50.0).exp();
    const Column prior_total = 1 + odds.sum() * doubts_.array();
    for (Index k = 0; k < odds.size(); ++k) posterior.col(k + 1) *= odds[k] * doubts_.array();
    const Column total = posterior.col(0) + posterior.col(1) + posterior.col(2) + posterior.col(3);
    posterior.colwise() *= total.inverse().eval();

    write_gradients(posterior);
    for (Index k = 0; k < odds.size(); ++k) {
      gradients_.col(Mixture::kShares + k) =
          posterior.col(k + 1) - odds[k] * doubts_.array() / prior_total;
    }
    const Vector pull = precision_.cwiseProduct(x - centre_);
    slope = pull - gradients_.matrix().transpose() * weights_;
    return pull.dot(x - centre_) / 2 - weights_.dot((total / prior_total).log().matrix());
  }

  // The outer product of the rows' gradients estimates the Fisher information.
  double accept(double) override {
    if (n_steps_++ % kStepsPerFisher == 0) {
      const Eigen::MatrixXd scaled = gradients_.colwise() * weights_.array().sqrt();
      Eigen::MatrixXd information = precision_.asDiagonal();
      for (Index j = 0; j < scaled.cols(); ++j) {
        for (Index k = 0; k <= j; ++k) information(j, k) += scaled.col(j).dot(scaled.col(k));
      }
      information.diagonal() *= 1.001;
      information_.compute(information);
    }
    return kLeastGain;
  }

  Table precondition(const Table& slope) const override {
    return information_.solve(Vector(flat(slope)));
  }

 private:
  // Each row's derivatives of its log-likelihood, in all parameters but the shares.
  void write_gradients(const Columns& posterior) {
    const auto core = posterior.col(Mixture::kCore), other = posterior.col(Mixture::kDisplaced);
    const double freedom = d_.freedom, step = 1e-4;
    const Column damping = (freedom + 1) / (freedom + d_.square);
    const Column stretch = damping * d_.square;
    const Column other_damping =
        (kDisplacedFreedom + 1) / (kDisplacedFreedom + d_.displaced_square);
    const Column by_other_variance =
        other * (other_damping * d_.displaced_square - 1) * d_.displaced_precision;
    gradients_.col(Mixture::kDisplacement) = other * other_damping * d_.displaced_slope;
    gradients_.col(Mixture::kLogDisplacedScale) = by_other_variance * d_.added_variance;
    const Column by_centre = core * damping * d_.slope + gradients_.col(Mixture::kDisplacement);
    const Column by_scale =
        (core * (stretch - 1) / d_.variance + by_other_variance) * d_.free_variance;
    gradients_.middleCols(Mixture::kCentre, 4) = d_.centre_basis.array().colwise() * by_centre;
    gradients_.middleCols(Mixture::kLogScale, 3) = d_.scale_basis.array().colwise() * by_scale;
    gradients_.col(Mixture::kSkew) = core * (stretch * d_.side - std::tanh(d_.skew));
    const double constant_slope =
        (log_student_constant(freedom + step) - log_student_constant(freedom - step)) / (2 * step);
    gradients_.col(Mixture::kLogTail) =
        core * (freedom - kLeastFreedom) * (constant_slope + (stretch / freedom - d_.log_tail) / 2);
  }

  Densities d_;
  const Vector &weights_, &doubts_, &centre_, &precision_;
  Columns gradients_;
  Eigen::LLT<Eigen::MatrixXd> information_;
  int n_steps_ = 0;
};

}  // namespace

Table LabelMixture::components(const Rows& rows, const Vector& parameters) const {
  Densities densities(*this, rows);
  densities.evaluate(parameters);
  return densities.values.max(1e-300).log().matrix();
}

Vector LabelMixture::chances_of_wrong(const Rows& rows, double centre, double spread,
                                      const Vector& parameters, const Table& masses,
                                      Workers& workers) const {
  const Index n = rows.labels.size();
  const Vector right = masses.col(0), wrong = masses.col(1);
  Vector chances(n);
  workers.parallel_for(
      n, kMixtureChunk, workers.shards_for(100.0 * n), [&](int, Index at, Index size) {
        const auto standard = [&](const VectorView& values) -> Vector {
          return ((values.segment(at, size).array() - centre) / spread)
              .max(-kFarthest)
              .min(kFarthest);
        };
        const Vector labels = standard(rows.labels), predictions = standard(rows.predictions);
        Densities densities(*this, {labels, predictions, rows.variances.segment(at, size)});
        densities.evaluate(parameters);
        const auto values = densities.values.matrix();
        const Column if_wrong = values * wrong;
        chances.segment(at, size) = if_wrong / (if_wrong + (values * right).array());
      });
  return chances;
}

Vector LabelMixture::maximise(const Rows& rows, const Vector& weights, const Vector& doubts,
                              const Vector& start, const Vector& centre,
                              const Vector& precision) const {
  MixtureObjective objective({*this, rows}, weights, doubts, centre, precision);
  Table x = start;
  descend(objective, 3, kMostMixtureSteps, x);
  return flat(x);
}

}  // namespace sprl
