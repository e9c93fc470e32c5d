#pragma once

#include "sprl/base/workers.h"

namespace sprl {

// A small model of all the labels, given fixed held-out scores u with one entry a class:
//
//   p = softmax(offset + bias + gain u + u map) are the chances of the true classes. A clean row
//   has its true class; a noisy row's label is drawn from T = softmax(logits), row by row.
//
// Parameters are stacked in a table with a column a class: map, logits, bias, and a last line
// that starts with the gain.
struct LabelLikelihood {
  Table scores;
  Vector offset;
  Labels labels;
  Flags clean;
  Vector weights;
  Table counts;  // the Dirichlet prior of T
  // The precision of a heavy-tailed prior on each mistake's log-odds against the right label, about
  // the mean of them all. It lets classes with few rows borrow the noise rate of the others.
  double pooling;
  Table centre;  // the normal prior of the parameters
  Table precision;

  // The most probable parameters, from `start`. `steps` is a rough inverse of each one's
  // curvature; where it is 0, the parameter stays as it is.
  Table maximise(Table start, const Table& steps, Workers& workers) const;
};

}  // namespace sprl
