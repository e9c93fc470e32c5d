#include "sprl/pacing/screen.h"

#include <algorithm>

namespace sprl {
namespace {

constexpr double kBoundRounding = 1e-12;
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

bool Screen::move_to(const Coefs& w, double threshold) {
  const bool known = last_w_.size() > 0;
  path_step_ = 0;
  if (known && flat(w) != last_w_) {
    path_step_ = (flat(w) - last_w_).cwiseProduct(sizes_).norm() +
                 kBoundRounding * last_w_.cwiseProduct(sizes_).norm();
  }
  path_ += path_step_;
  radius_step_ = std::sqrt(threshold) - radius_;
  radius_ = std::sqrt(threshold);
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

Index Screen::find_doubtful(Index first, Index size, Index* rows) const {
  const double radius = radius_, path = path_ * (1 + kBoundRounding);
  const double *norms = signed_norms_.data(), *bounds = bounds_.data(),
               margin = kBoundRounding * radius;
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

bool Screen::hold_doubtful(Reserve& reserve) const {
  const Index n = design_.n_rows();
  Index n_doubtful = 0, n_held = 0, rows[kChunk];
  for (Index first = 0; first < n; first += kChunk) {
    const Index count = find_doubtful(first, std::min(kChunk, n - first), rows);
    n_held += std::count_if(rows, rows + count, [&](Index row) { return reserve.holds(row); });
    if ((n_doubtful += count) > reserve.capacity()) return false;
  }
  if (n_held == n_doubtful) return true;

  // The moves until a row is in doubt, if they are like the last.
  const auto wait = [&](Index row) {
    const double norm = std::abs(signed_norms_[row]);
    const double slack = std::copysign(radius_, signed_norms_[row]) - norm * path_ - bounds_[row];
    const double pace = norm * path_step_ + std::signbit(signed_norms_[row]) * radius_step_;
    return slack > 0 ? static_cast<float>(std::min(slack / (pace + kBoundRounding * radius_), 1e30))
                     : 0;
  };
  Eigen::VectorXf waits = Eigen::VectorXf::NullaryExpr(n, wait);
  std::nth_element(waits.begin(), waits.begin() + reserve.capacity(), waits.end());
  RowList soonest;
  for (Index row = 0; row < n; ++row) {
    if (wait(row) < waits[reserve.capacity()]) soonest.push_back(row);
  }
  reserve.fill(soonest, design_.workers());
  return true;
}

}  // namespace sprl
