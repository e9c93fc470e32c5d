#pragma once

#include "sprl/base/workers.h"

namespace sprl {

// The density of a numeric label y, given its row's held-out prediction m, as a mixture:
//
//   core       y - m is a skewed Student's t. Its centre and its log scale are smooth functions of
//              m, and its variance grows in proportion to 1 + the row's variance of m.
//   unrelated  y is spread as all labels are, whatever m is: normal on each side of their median.
//   displaced  y - m is Student's t, with the core's centre and variance plus some of its own.
//   wild       |y| is equally likely to have any order of magnitude.
//
// Labels and predictions are measured from a typical label, in units of the labels' spread.
struct LabelMixture {
  enum Component { kCore, kUnrelated, kDisplaced, kWild, kComponents };
  // The positions of the parameters. The shares are log-odds against the core.
  enum Parameter {
    kCentre = 0,    // four coefficients
    kLogScale = 4,  // three coefficients
    kSkew = 7,
    kLogTail,  // the degrees of freedom are a floor plus exp(this)
    kDisplacement,
    kLogDisplacedScale,
    kShares,  // one for each component but the core
    kParameters = kShares + kComponents - 1,
  };

  struct Rows {
    VectorView labels, predictions, variances;
  };

  double label_median, spread_below, spread_above;
  double least_scale;  // of a residual
  double prediction_centre, prediction_spread;

  // Each component's log-density, without its share: one line a row.
  Table components(const Rows& rows, const Vector& parameters) const;

  // The chance that each label is wrong. Column 0 of `masses` is each component's mass of right
  // labels and column 1 of wrong ones. These rows are in their own units, with this typical label
  // and spread.
  Vector chances_of_wrong(const Rows& rows, double centre, double spread, const Vector& parameters,
                          const Table& masses, Workers& workers) const;

  // The most probable parameters under a normal prior, from `start`. A row's `doubts` multiplies
  // the odds of every component but the core, so it is small on verified rows.
  Vector maximise(const Rows& rows, const Vector& weights, const Vector& doubts,
                  const Vector& start, const Vector& centre, const Vector& precision) const;
};

}  // namespace sprl
