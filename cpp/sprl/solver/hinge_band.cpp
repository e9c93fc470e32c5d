#include "sprl/solver/hinge_band.h"

#include <algorithm>
#include <numeric>

#include "sprl/solver/hinge_newton.h"

namespace sprl {
namespace {

constexpr Index kSampleRows = 4096;

// About the `size` smallest shortfalls are at most this far from zero.
double half_width(const Vector& shortfalls, Index size) {
  const Index step = shortfalls.size() / kSampleRows + 1;
  Vector sizes = shortfalls(Eigen::seq(0, Eigen::last, step)).cwiseAbs();
  std::nth_element(sizes.begin(), sizes.begin() + size / step, sizes.end());
  return sizes[size / step];
}

// Moves the problem to the solution with these of its rows in the band. Returns the minimum, or NaN
// if it was not reached.
double solve_merged(HingeProblem& problem, const RowList& band, double width, double gap) {
  const Design& design = problem.design;
  const Index size = static_cast<Index>(band.size()), p = design.n_features();
  RowList rows(size);
  for (Index i = 0; i < size; ++i) rows[i] = problem.rows[band[i]];
  const Vector within = (problem.shortfalls.array() > width).select(problem.caps, 0);
  const auto of_class = [&](double sign) -> Vector {
    return (problem.signs.array() == sign).select(within, 0);
  };
  const Vector classes[] = {of_class(1), of_class(-1)};

  const Index n_rows = size + classes[0].any() + classes[1].any();
  Table cells(n_rows, p);
  Vector caps(n_rows), signs(n_rows), duals(n_rows);
  cells.topRows(size) = design.gather(rows);
  caps.head(size) = problem.caps(band);
  signs.head(size) = problem.signs(band);
  duals.head(size) = problem.duals(band);
  for (Index k = 0, row = size; k < 2; ++k) {
    if (!classes[k].any()) continue;
    caps[row] = duals[row] = classes[k].sum();
    signs[row] = k == 0 ? 1 : -1;
    cells.row(row) = flat(problem.combine(classes[k])).head(p) * (signs[row] / caps[row]);
    ++row;
  }

  const Design small = design.with_rows(cells);
  rows.resize(n_rows);
  std::iota(rows.begin(), rows.end(), 0);
  HingeProblem merged{small, rows, caps, signs, problem.ridge, problem.centre, problem.w, duals};
  merged.update_shortfalls();
  const bool solved = refine_by_newton(merged, *NormalMatrix::create(small), gap);

  problem.w = merged.w;
  problem.duals = within;
  problem.duals(band) = merged.duals.head(size);
  problem.update_shortfalls();
  return solved ? merged.primal() : std::numeric_limits<double>::quiet_NaN();
}

// Back along the way from `w`, whose shortfalls are given, for as long as that is better.
void retreat(HingeProblem& problem, const Coefs& w, const Vector& shortfalls) {
  for (double value = problem.primal(), halvings = 0; halvings < 40; ++halvings) {
    problem.w = (problem.w + w) / 2;
    problem.shortfalls = (problem.shortfalls + shortfalls) / 2;
    if (const double next = problem.primal(); next < value) {
      value = next;
      continue;
    }
    problem.w = 2 * problem.w - w;
    problem.shortfalls = 2 * problem.shortfalls - shortfalls;
    return;
  }
}

}  // namespace

bool solve_in_band(HingeProblem& problem, Index size, double gap) {
  const double n = problem.size(), row_bytes = 8.0 * problem.design.n_features();
  const double most = std::min(n / 3, std::max(64e6, 64 * n) / row_bytes);
  for (; size <= most; size *= 3) {
    const Coefs w = problem.w;
    const Vector shortfalls = problem.shortfalls;
    const double width = half_width(shortfalls, size);
    const RowList band = nonzero_rows((shortfalls.array().abs() <= width).cast<double>());
    if (band.size() > 1.5 * most) break;  // tied rows, as at w = 0

    const double bound = solve_merged(problem, band, width, gap / 2);
    if (problem.primal() - bound <= gap / 2 * bound) return true;
    retreat(problem, w, shortfalls);
  }
  return false;
}

}  // namespace sprl
