#include "sprl/solver/gram_matrix.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <cmath>

#include "sprl/base/product.h"

namespace sprl {
namespace {

constexpr double kRounding = 1e-14;  // of a Gram sum, relative to its diagonal
constexpr double kShardBytes = 256e6;

// R with R R' the pseudo-inverse of `lower`. The rank is judged with each column at unit `sizes`,
// so that it does not depend on the columns' units.
Eigen::MatrixXd pseudo_inverse_root(const Table& lower, const Vector& sizes) {
  const Index p = lower.rows();
  const Vector gain = (sizes.array() > 0).select(sizes.array().rsqrt(), 1);
  const Eigen::MatrixXd balanced = gain.asDiagonal() * lower * gain.asDiagonal();
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> eigen(balanced);
  const Vector& values = eigen.eigenvalues();
  const Index rank = (values.array() > kRounding * std::max(values[p - 1], 1.0)).count();
  const Eigen::MatrixXd vectors = gain.asDiagonal() * eigen.eigenvectors();
  Eigen::MatrixXd root =
      vectors.rightCols(rank) * values.tail(rank).array().rsqrt().matrix().asDiagonal();
  if (0 < rank && rank < p) {
    const Eigen::MatrixXd null_space = vectors.leftCols(p - rank);
    root -= null_space * null_space.householderQr().solve(root);
  }
  return root;
}

}  // namespace

void GramMatrix::clear() {
  const Index size = design_.n_features() + 1;
  sums_.setZero(size, round_up(size, 4));
}

Table GramMatrix::sums() const {
  return sums_.leftCols(sums_.rows()).selfadjointView<Eigen::Lower>();
}

void GramMatrix::assign(const Table& sums) { sums_.leftCols(sums_.rows()) = sums; }

ValueAndSlope GramMatrix::add_rows(Rows rows, const double* changes, const ValueAndSlope& zero,
                                   const Visitor& visit) {
  const Index size = sums_.rows(), stride = sums_.cols();
  const double sign = changes[0] < 0 ? -1 : 1;
  // The first shard adds to sums_ itself; each other fills a matrix of its own.
  struct Share {
    Vector sums;
    bool first = false;
    void operator+=(const Share& other) {
      if (sums.size() == 0) {
        sums = other.sums;
      } else if (other.sums.size() > 0) {
        sums += other.sums;
      }
    }
  };
  VisitedSum<Share> start;
  start.visited = zero;
  const auto total = design_.sum(
      rows, 1 + size / 16.0, start,
      [&](VisitedSum<Share>& sum, Block& block, Index position) {
        const Index count = block.rows().size();
        Table& z = block.panel();
        if (visit) visit(sum.visited, block, changes + position);
        for (Index i = 0; i < count; ++i) {
          const double amount = std::abs(changes[position + i]);
          if (amount != 1) z.row(i) *= std::sqrt(amount);
        }
        Share& share = sum.own;
        share.first |= position == 0;
        if (!share.first && share.sums.size() == 0) share.sums.setZero(sums_.size());
        add_product(size, stride, count, {z.data(), 1, z.cols()}, z.data(), z.cols(),
                    share.first ? sums_.data() : share.sums.data(), stride, sign,
                    Part::kLowerTriangle, [&] { block.look_ahead(); });
      },
      static_cast<int>(std::min(1 + kShardBytes / (8.0 * sums_.size()), 1 + rows.size() / 32.0)));
  if (total.own.sums.size() > 0) flat(sums_) += total.own.sums;
  return total.visited;
}

void GramMatrix::write_centred(Eigen::Ref<Table> lower) const {
  for (Index i = 0; i < lower.rows(); ++i) {
    lower.row(i).head(i + 1) =
        sums_.row(i).head(i + 1) - total_ * mean_[i] * mean_.head(i + 1).transpose();
    lower(i, i) += ridge_;
  }
}

void GramMatrix::factor_centred() {
  const Index p = design_.n_features();
  const Vector sizes = diagonal().head(p).array() + ridge_;
  // Rounding leaves a singular matrix with pivots well above zero, so without a ridge the
  // eigenvalues decide every doubtful case.
  const double least_pivot = ridge_ > 0 ? kRounding : 1e-8;
  inverse_root_.reset();
  write_centred(cholesky_.reset(p));
  if (cholesky_.factor(least_pivot * sizes, design_.workers())) return;
  if (ridge_ > 0) {
    // The ridge is lost in the rounding of collinear columns: lift it just above that.
    for (double lift = 10 * kRounding; lift < 1; lift *= 100) {
      auto lower = cholesky_.reset(p);
      write_centred(lower);
      lower.diagonal() += lift * sizes;
      if (cholesky_.factor(least_pivot * sizes, design_.workers())) return;
    }
  }
  Table lower = Table::Zero(p, p);
  write_centred(lower);
  inverse_root_ = pseudo_inverse_root(lower, sizes);
}

void GramMatrix::apply_centred_inverse(Eigen::Ref<Table> v) const {
  if (!inverse_root_) return cholesky_.solve(v);
  const Eigen::MatrixXd half = inverse_root_->transpose() * Eigen::MatrixXd(v);
  v = Eigen::MatrixXd(*inverse_root_ * half);
}

Vector GramMatrix::variances(Rows rows) const {
  constexpr Index kStrip = 60;  // of rows solved together
  const Index p = design_.n_features();
  Vector out(rows.size());
  design_.for_each(rows, 1 + p / 8.0, [&](Block& block, Index position) {
    const Table& z = block.panel();
    for (Index at = 0; at < block.rows().size(); at += kStrip) {
      const Index count = std::min(kStrip, block.rows().size() - at);
      Table strip = Table::Zero(p, round_up(count, 4));
      strip.leftCols(count) = z.block(at, 0, count, p).transpose().colwise() - mean_;
      if (inverse_root_) {
        strip = Eigen::MatrixXd(inverse_root_->transpose() * Eigen::MatrixXd(strip));
      } else {
        cholesky_.forward(strip);
      }
      out.segment(position + at, count) = strip.leftCols(count).cwiseAbs2().colwise().sum();
    }
  });
  return out.array() + (total_ > 0 ? 1 / total_ : 0);
}

Coefs GramMatrix::times_inverse_root(const Table& v) const {
  const Index p = design_.n_features();
  Coefs w(p + 1, v.cols());
  if (inverse_root_) {
    w.topRows(p) =
        Eigen::MatrixXd(*inverse_root_ * Eigen::MatrixXd(v.topRows(inverse_root_->cols())));
  } else {
    w.topRows(p) = v;
    cholesky_.backward(w.topRows(p));
  }
  w.row(p) = -mean_.transpose() * w.topRows(p);
  return w;
}

double GramMatrix::degrees_of_freedom() const {
  if (inverse_root_) return static_cast<double>(inverse_root_->cols());
  const double shrunk = ridge_ * cholesky_.inverse_trace(design_.workers());
  return std::max(0.0, design_.n_features() - shrunk);
}

bool GramMatrix::solve(Coefs& rhs, double, Coefs& x) const {
  const Index p = design_.n_features();
  x = precondition(rhs);
  flat(rhs).noalias() -= sums_.leftCols(p + 1).selfadjointView<Eigen::Lower>() * flat(x);
  flat(rhs).head(p) -= ridge_ * flat(x).head(p);
  return true;
}

}  // namespace sprl
