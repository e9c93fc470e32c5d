#include "sprl/solver/sample.h"

#include <algorithm>

namespace sprl {
namespace {

constexpr Index kThinning = 16;
constexpr Index kRun = 8;  // consecutive rows, which read quickly in any layout

// Multiples of the golden ratio spread evenly, yet fall in step with no period of the data.
bool is_sampled(Index row) {
  return static_cast<std::uint64_t>(row / kRun) * 0x9E3779B97F4A7C15 <= UINT64_MAX / kThinning;
}

}  // namespace

bool suits_sample(double n_rows, double n_features, double n_scores) {
  return n_rows / kThinning >= std::max(8000.0, 50 * n_features * n_scores);
}

Vector sample_weights(const VectorView& row_weights) {
  return Vector::NullaryExpr(row_weights.size(), [&](Index row) {
    return is_sampled(row) ? kThinning * row_weights[row] : 0;
  });
}

Minimum minimise_from_sample(const Evaluate& all_rows, const Evaluate& sample,
                             const Penalty& penalty, NormalMatrix& normal, double total_weight,
                             double tolerance, const Coefs& w) {
  // The sample can miss a rare flag, so no column may count for much less than its known size.
  const Vector least = total_weight / 2 * normal.design().coordinates().sizes.cwiseAbs2();
  Table sums = normal.sums();
  auto squares = sums.diagonal().head(least.size());
  squares = squares.cwiseMax(least);
  normal.set_sums(sums);

  const Minimum rough = minimise(sample, penalty, normal, total_weight, 4 * tolerance, 12, w);
  return minimise(all_rows, penalty, normal, total_weight, tolerance, 12, rough.w);
}

}  // namespace sprl
