#pragma once

#include <algorithm>

#include "sprl/base/types.h"

namespace sprl {

// Each class's odds against its row's likeliest class, with one line a row. `kClasses` is the
// number of classes if the compiler may know it, and else Eigen::Dynamic.
template <int kClasses>
struct Odds {
  using Line = Eigen::Array<double, 1, kClasses>;

  // Row i's logits start at logits[i * stride]. Two classes have only the log-odds of the second.
  // `kept(i)` is the class whose log-odds are kept exactly, however small its odds are.
  template <class Kept>
  Odds(const double* logits, Index stride, Index n_rows, Index n_classes, Kept kept)
      : table(n_rows, n_classes), kept_logs(n_rows), totals(n_rows) {
    for (Index i = 0; i < n_rows; ++i) {
      if constexpr (kClasses == 2) {
        table.row(i) << -std::max(logits[i * stride], 0.0), std::min(logits[i * stride], 0.0);
      } else {
        const Eigen::Map<const Line> line(logits + i * stride, n_classes);
        table.row(i) = line - line.maxCoeff();
      }
      kept_logs[i] = table(i, kept(i));
    }
    Eigen::Map<Eigen::ArrayXd> cells(table.data(), table.size());
    cells = cells.max(kLeastLog).exp();
    for (Index i = 0; i < n_rows; ++i) totals[i] = table.row(i).sum();
  }

  Eigen::Array<double, Eigen::Dynamic, kClasses, Eigen::RowMajor> table;
  Eigen::ArrayXd kept_logs, totals;
};

}  // namespace sprl
