#include "sprl/pacing/loop.h"

#include <algorithm>
#include <cmath>

#include "sprl/base/errors.h"

namespace sprl {

void Options::validate() const {
  require(lambda_init > 0 && lambda_max > 0 && mu >= 1 && tol >= 0 && max_iter >= 1,
          "the schedule needs positive thresholds, mu >= 1, tol >= 0 and max_iter >= 1");
}

Summary pace(PacedModel& model, const Options& options, const std::function<void()>& on_pass) {
  options.validate();
  const bool unpaced = std::isinf(options.lambda_max);
  double threshold = unpaced ? kInfinity : std::min(options.lambda_init, options.lambda_max);
  double previous = kInfinity;
  Summary summary;
  for (Index pass = 0; pass < options.max_iter; ++pass) {
    summary.threshold.push_back(threshold);
    summary.n_selected.push_back(model.select(threshold));
    const bool solved = model.refit();
    threshold = std::min(options.mu * threshold, options.lambda_max);
    const double objective = model.objective(threshold);
    summary.objective.push_back(objective);
    on_pass();

    // While the threshold can grow, a pass that admits no row says nothing about later ones.
    const bool at_cap = threshold == options.lambda_max || options.mu == 1;
    const bool settled = std::isinf(options.tol) ? summary.threshold.back() == threshold
                                                 : std::abs(objective - previous) < options.tol ||
                                                       objective == previous;
    if (unpaced || (at_cap && settled)) {
      summary.stop = solved ? Stop::kConverged : Stop::kSolverStalled;
      break;
    }
    previous = objective;
  }
  return summary;
}

}  // namespace sprl
