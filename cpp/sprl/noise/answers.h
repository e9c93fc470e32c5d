#pragma once

#include <utility>

#include "sprl/base/workers.h"

namespace sprl {

// What several sources said of each row, without the gaps. Row i's answers are those from
// starts[i] up to starts[i + 1]. A value is a number, or the position of a class.
struct Answers {
  Eigen::Ref<const Eigen::Matrix<Index, Eigen::Dynamic, 1>> starts;
  Eigen::Ref<const Labels> sources;
  VectorView values;

  Index n_rows() const { return starts.size() - 1; }
};

// Each row's commonest class, or -1 if it has no answer. A tie goes to the earliest answer.
Labels majority(const Answers& answers, Index n_classes);

// In the two functions below, `table` has a column for each true class, and line
// source * n_classes + class has the log-likelihoods of that answer.

// The log-likelihoods of all of a row's answers, which are independent given its true class.
Table add_log_likelihoods(const Answers& answers, const Table& table, Workers& workers);

// The E step of Dawid and Skene (1979): how often each answer was given to each true class, laid
// out as `table` is. `log_priors` has a line for each row, or one for all. A last line of the
// result has the expected weight of each true class.
Table expected_counts(const Answers& answers, const Table& table,
                      const Eigen::Ref<const Table>& log_priors, const VectorView& weights,
                      Workers& workers);

// Numeric answers are offset + slope * truth + scale * e, where e is Student's t. `lines` has those
// three for each source.
struct PooledAnswers {
  // What a row's answers alone say of its true value. With no answer, the precision is 0.
  Vector values, precisions;
  // For each source, the sums of 1, u, u t, u t^2, u g, u g t and u g^2 in expectation, where t is
  // the truth, g is the answer and u is its weight under the heavy tail.
  Table moments;
};

// `truths` has each row's true value, or NaN. An unknown one has a standard normal prior.
PooledAnswers pool(const Answers& answers, const Table& lines, const VectorView& truths,
                   double degrees_of_freedom, Workers& workers);

}  // namespace sprl
