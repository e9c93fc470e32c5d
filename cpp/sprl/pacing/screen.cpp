#include "sprl/pacing/screen.h"

#include <algorithm>

namespace sprl {
namespace {

constexpr double kRounding = 1e-12;
constexpr Index kGroup = 16;  // rows that one vectorised test can clear together

}  // namespace

Screen::Screen(const Design& design)
    : design_(design),
      sizes_(design.n_features() + 1),
      signed_norms_(design.n_rows()),
      bounds_(design.n_rows()) {
  sizes_ << design.coordinates().sizes, 1;
  sizes_ = (sizes_.array() > 1e-150).select(sizes_, 1);  // any positive sizes give a true bound
  inverse_squares_ = sizes_.cwiseAbs2().cwiseInverse();
}

bool Screen::move_to(const Coefs& w) {
  const bool known = last_w_.size() > 0;
  if (known && flat(w) != last_w_) {
    path_ += (flat(w) - last_w_).cwiseProduct(sizes_).norm();
    path_ += kRounding * last_w_.cwiseProduct(sizes_).norm();
  }
  last_w_ = flat(w);
  return known;
}

void Screen::measure(Block& block) {
  auto norms = signed_norms_.segment(block.rows()[0], block.rows().size());
  block.square();
  block.scores(inverse_squares_, norms.data());
  if (!std::isfinite(norms.sum())) design_.find_bad_cell();
  norms = norms.cwiseSqrt();
}

Index Screen::find_doubtful(Index first, Index size, double threshold, Index* rows) const {
  const double radius = std::sqrt(threshold), path = path_ * (1 + kRounding);
  const double *norms = signed_norms_.data(), *bounds = bounds_.data(), margin = kRounding * radius;
  const auto is_certain = [&](Index row) {  // false for NaN
    return std::copysign(radius, norms[row]) - std::abs(norms[row]) * path - margin > bounds[row];
  };
  Index count = 0;
  for (Index group = first; group < first + size; group += kGroup) {
    const Index end = std::min(group + kGroup, first + size);
    if (end - group == kGroup) {
      Index n_certain = 0;
#pragma omp simd reduction(+ : n_certain)
      for (Index i = 0; i < kGroup; ++i) n_certain += is_certain(group + i);
      if (n_certain == kGroup) continue;
    }
    for (Index row = group; row < end; ++row) {
      rows[count] = row;
      count += !is_certain(row);
    }
  }
  return count;
}

}  // namespace sprl
