#pragma once

#include <functional>

#include "sprl/base/types.h"

namespace sprl {

// What the loop needs of a model. It must already stand at its starting point.
class PacedModel {
 public:
  virtual ~PacedModel() = default;

  // Selects the noisy rows whose loss is below `threshold`, or all of them if it is infinite.
  // Returns how many rows are now in use, the clean ones included.
  virtual Index select(double threshold) = 0;

  // The w-step on the rows in use. Returns whether it reached its tolerance.
  virtual bool refit() = 0;

  // J at this threshold, without the threshold's term if it is infinite.
  virtual double objective(double threshold) = 0;
};

struct Options {
  double lambda_init;
  double lambda_max;
  double mu;
  double tol;  // if infinite, the first pass at the cap is the last
  Index max_iter;

  void validate() const;
};

enum class Stop { kConverged, kOutOfPasses, kSolverStalled };

// One entry a pass: the threshold that chose its rows, and J after the threshold grew.
struct Summary {
  std::vector<double> objective;
  std::vector<double> threshold;
  std::vector<Index> n_selected;
  Stop stop = Stop::kOutOfPasses;
};

// Algorithm 1 of Zhang et al. (2020). `on_pass` runs after each pass.
Summary pace(PacedModel& model, const Options& options, const std::function<void()>& on_pass);

}  // namespace sprl
