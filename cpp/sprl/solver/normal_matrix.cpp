#include "sprl/solver/normal_matrix.h"

#include <cstring>

#include "sprl/solver/gram_matrix.h"
#include "sprl/solver/low_rank_matrix.h"

namespace sprl {
namespace {

constexpr Index kScanChunk = 8192;
constexpr Index kCompareRun = 32;
constexpr double kListingCost = 8;  // Listing a row takes as long as adding so many cells.
// Removing rows that made up all but this share of a sum would cost it too many digits.
constexpr double kLeastRemainder = 1e-5;

}  // namespace

struct NormalMatrix::Changes {
  struct RowAmounts {
    RowList rows;
    std::vector<double> amounts;
  };
  RowAmounts rising;
  RowAmounts falling;
  Index newly_active = 0;

  Index size() const { return static_cast<Index>(rising.rows.size() + falling.rows.size()); }
};

std::unique_ptr<NormalMatrix> NormalMatrix::create(const Design& design) {
  if (design.uses_gram) return std::make_unique<GramMatrix>(design);
  if (design.spectrum) return std::make_unique<LowRankMatrix>(design);
  return std::make_unique<ImplicitMatrix>(design);
}

NormalMatrix::Changes NormalMatrix::take_changes(const VectorView& weights, Rows range) {
  const Index n = range.size();
  std::vector<Changes> parts((n + kScanChunk - 1) / kScanChunk);
  Workers& workers = design_.workers();
  workers.parallel_for(n, kScanChunk, workers.shards_for(2.0 * n), [&](int, Index at, Index size) {
    Changes part;
    for (Index run = range[at], end = run + size; run < end; run += kCompareRun) {
      const Index length = std::min(kCompareRun, end - run);
      if (std::memcmp(weights.data() + run, &weights_[run], length * sizeof(double)) == 0) continue;
      for (Index row = run; row < run + length; ++row) {
        const double change = weights[row] - weights_[row];
        if (change == 0) continue;
        auto& side = change > 0 ? part.rising : part.falling;
        side.rows.push_back(row);
        side.amounts.push_back(change);
        part.newly_active += (weights_[row] == 0) - (weights[row] == 0);
        weights_[row] = weights[row];
      }
    }
    parts[at / kScanChunk] = std::move(part);
  });

  Changes all;
  for (const auto side : {&Changes::rising, &Changes::falling}) {
    size_t size = 0;
    for (const Changes& part : parts) size += (part.*side).rows.size();
    auto& [rows, amounts] = all.*side;
    rows.reserve(size);
    amounts.reserve(size);
    for (const Changes& part : parts) {
      rows.insert(rows.end(), (part.*side).rows.begin(), (part.*side).rows.end());
      amounts.insert(amounts.end(), (part.*side).amounts.begin(), (part.*side).amounts.end());
    }
  }
  for (const Changes& part : parts) n_active_ += part.newly_active;
  return all;
}

void NormalMatrix::add(const Changes& changes, ValueAndSlope* sum, const Visitor& visit) {
  for (const auto* side : {&changes.rising, &changes.falling}) {
    if (!side->rows.empty()) add(side->rows, side->amounts.data(), sum, visit);
  }
}

void NormalMatrix::add(Rows rows, const double* changes, ValueAndSlope* sum, const Visitor& visit) {
  const ValueAndSlope zero{0, Coefs::Zero(sum ? sum->slope.rows() : 0, 1)};
  const ValueAndSlope visited = add_rows(rows, changes, zero, visit);
  if (sum) *sum += visited;
  peak_diagonal_ = peak_diagonal_.cwiseMax(diagonal());
}

bool NormalMatrix::add_all(const VectorView& weights, ValueAndSlope* sum, const Visitor& visit) {
  const Index n = weights.size(), n_active = (weights.array() != 0).count();
  if ((n - n_active) * design_.row_length() >= kListingCost * n_active) return false;
  weights_ = weights;
  n_active_ = n_active;
  factored_ = false;
  add(design_.all_rows(), weights.data(), sum, visit);
  return true;
}

void NormalMatrix::forget(ValueAndSlope* sum) {
  clear();
  peak_diagonal_ = diagonal();
  weights_.setZero();
  n_active_ = 0;
  if (sum) *sum = {0, Coefs::Zero(sum->slope.rows(), 1)};
}

void NormalMatrix::reweight(const VectorView& weights, Rows range, ValueAndSlope* sum,
                            const Visitor& visit) {
  if (n_active_ == 0) {
    forget(sum);
    if (range.size() == design_.n_rows() && add_all(weights, sum, visit)) return;
  }
  const Changes changes = take_changes(weights, range);
  if (changes.size() == 0) return;
  factored_ = false;
  if (changes.size() <= n_active_) {
    add(changes, sum, visit);
    if ((diagonal().array() + ridge_ >= kLeastRemainder * peak_diagonal_.array()).all()) return;
  }
  forget(sum);
  add(take_changes(weights, design_.all_rows()), sum, visit);
}

void NormalMatrix::factor(double ridge, double slack) {
  if (factored_ && ridge <= slack * ridge_ && ridge_ <= slack * ridge) return;
  const Index p = design_.n_features();
  const Vector sums = column_sums();
  ridge_ = ridge;
  total_ = sums[p];
  mean_ = total_ > 0 ? Vector(sums.head(p) / total_) : Vector::Zero(p);
  factor_centred();
  factored_ = true;
}

Vector NormalMatrix::diagonal_variances(Rows rows) const {
  const Index p = design_.n_features();
  Coefs inverse(p + 1, 1);
  inverse << (diagonal().head(p).array() + ridge_).max(1e-100).inverse(),
      total_ > 0 ? 1 / total_ : 0;
  return flat(design_.scores(rows, inverse, true));
}

Coefs NormalMatrix::precondition(const Coefs& v) const {
  const Index p = design_.n_features();
  Coefs x = v;
  if (v.cols() == 1) {
    flat(x).head(p) -= mean_ * v(p, 0);
  } else {
    x.topRows(p) -= mean_.lazyProduct(v.row(p));
  }
  apply_centred_inverse(x.topRows(p));
  x.row(p) *= total_ > 0 ? 1 / total_ : 0;
  if (v.cols() == 1) {
    x(p, 0) -= mean_.dot(flat(x).head(p));
  } else {
    x.row(p) -= mean_.transpose() * x.topRows(p);
  }
  return x;
}

}  // namespace sprl
