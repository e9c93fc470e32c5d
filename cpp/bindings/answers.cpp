#include "sprl/noise/answers.h"

#include "bindings/bindings.h"

namespace sprl::bindings {
namespace {

using Starts = decltype(Answers::starts);
using Sources = decltype(Answers::sources);

// With `n_classes` of 0, the values are numbers.
Answers checked(const Starts& starts, const Sources& sources, const VectorView& values,
                Index n_sources, Index n_classes) {
  const Index n = starts.size() - 1;
  require(n >= 0 && starts[0] == 0 && starts[n] == values.size() &&
              sources.size() == values.size() &&
              (starts.tail(n).array() >= starts.head(n).array()).all(),
          "starts must rise from 0 to the number of answers");
  if (values.size() > 0) {
    require(sources.minCoeff() >= 0 && sources.maxCoeff() < n_sources, "a source is out of range");
    require(n_classes == 0 ? values.allFinite()
                           : (values.array() >= 0 && values.array() < double(n_classes)).all(),
            "an answer is out of range");
  }
  return {starts, sources, values};
}

Answers checked(const Starts& starts, const Sources& sources, const VectorView& values,
                const Table& table) {
  require(table.size() > 0, "the table is empty");
  return checked(starts, sources, values, table.rows() / table.cols(), table.cols());
}

}  // namespace

void register_answers(py::module_& module) {
  module.def(
      "majority",
      [](Starts starts, Sources sources, VectorView values, Index n_classes) {
        require(n_classes > 0, "there must be a class");
        const Index any = std::numeric_limits<Index>::max();
        return majority(checked(starts, sources, values, any, n_classes), n_classes);
      },
      "starts"_a, "sources"_a, "values"_a, "n_classes"_a, WithoutGil());
  module.def(
      "add_log_likelihoods",
      [](Starts starts, Sources sources, VectorView values, const Table& table, int n_threads) {
        Workers workers(n_threads, raise_pending_signal);
        return add_log_likelihoods(checked(starts, sources, values, table), table, workers);
      },
      "starts"_a, "sources"_a, "values"_a, "table"_a, "n_threads"_a, WithoutGil());
  module.def(
      "expected_counts",
      [](Starts starts, Sources sources, VectorView values, const Table& table,
         const Eigen::Ref<const Table>& log_priors, VectorView weights, int n_threads) {
        const Answers answers = checked(starts, sources, values, table);
        require(weights.size() == answers.n_rows(), "each row needs a weight");
        require(log_priors.cols() == table.cols() &&
                    (log_priors.rows() == 1 || log_priors.rows() == answers.n_rows()),
                "log_priors has the wrong shape");
        Workers workers(n_threads, raise_pending_signal);
        return expected_counts(answers, table, log_priors, weights, workers);
      },
      "starts"_a, "sources"_a, "values"_a, "table"_a, "log_priors"_a, "weights"_a, "n_threads"_a,
      WithoutGil());
  module.def(
      "pool",
      [](Starts starts, Sources sources, VectorView values, const Table& lines, VectorView truths,
         double degrees_of_freedom, int n_threads) {
        const Answers answers = checked(starts, sources, values, lines.rows(), 0);
        require(lines.cols() == 3 && lines.allFinite() && (lines.rightCols(2).array() != 0).all(),
                "a source needs an offset, a slope and a scale");
        require(truths.size() == answers.n_rows(), "each row needs a truth, or NaN");
        Workers workers(n_threads, raise_pending_signal);
        PooledAnswers pooled = pool(answers, lines, truths, degrees_of_freedom, workers);
        return std::tuple(std::move(pooled.values), std::move(pooled.precisions),
                          std::move(pooled.moments));
      },
      "starts"_a, "sources"_a, "values"_a, "lines"_a, "truths"_a, "degrees_of_freedom"_a,
      "n_threads"_a, WithoutGil());
}

}  // namespace sprl::bindings
