#include "bindings/bindings.h"
#include "sprl/loss/gce.h"
#include "sprl/loss/hinge.h"
#include "sprl/loss/logistic.h"
#include "sprl/loss/sce.h"
#include "sprl/loss/softmax_mae.h"
#include "sprl/loss/squared.h"

namespace sprl::bindings {
namespace {

// Each row's value, and with `derivatives` its slopes and curvature.
std::tuple<Vector, Table, Vector> apply(const SmoothLoss& loss,
                                        const Eigen::Ref<const Table>& scores, int n_threads,
                                        bool derivatives) {
  const Index n = scores.rows(), n_scores = scores.cols();
  require(n == loss.n_rows() && n_scores == loss.n_scores(), "scores needs a line for each label");
  Table slopes(derivatives * n, n_scores);
  Vector values(n), curvatures(derivatives * n);
  Workers workers(n_threads, raise_pending_signal);
  workers.parallel_for(n, 256, workers.shards_for(10.0 * n * n_scores),
                       [&](int, Index at, Index size) {
                         const Table wide = padded(scores.middleRows(at, size));
                         if (!derivatives)
                           return loss.values(Rows(at, size), wide.data(), &values[at]);
                         Table wide_slopes(size, wide.cols());
                         loss.differentiate(Rows(at, size), wide.data(), &values[at],
                                            wide_slopes.data(), &curvatures[at]);
                         slopes.middleRows(at, size) = wide_slopes.leftCols(n_scores);
                       });
  return {std::move(values), std::move(slopes), std::move(curvatures)};
}

// NumPy's argmax is slow along a short axis.
Labels winners(const Eigen::Ref<const Table>& scores) {
  Labels out(scores.rows());
  for (Index i = 0; i < scores.rows(); ++i) {
    int best = 0;
    double top = scores(i, 0);
    for (int k = 1; k < scores.cols(); ++k) {
      best += (k - best) * (scores(i, k) > top);
      top = std::max(top, scores(i, k));
    }
    out[i] = best;
  }
  return out;
}

}  // namespace

void register_losses(py::module_& module) {
  module.def("winners", &winners, "scores"_a, WithoutGil());
  bind_class<ProbabilityLoss>(module, "ProbabilityLoss");
  bind_class<CrossEntropy, ProbabilityLoss>(module, "CrossEntropy").def(py::init());
  bind_class<MeanAbsoluteError, ProbabilityLoss>(module, "MeanAbsoluteError").def(py::init());
  bind_class<GeneralisedCrossEntropy, ProbabilityLoss>(module, "GeneralisedCrossEntropy")
      .def(py::init<double>(), "power"_a);
  bind_class<SymmetricCrossEntropy, ProbabilityLoss>(module, "SymmetricCrossEntropy")
      .def(py::init<double, double, double>(), "a"_a, "b"_a, "log_zero"_a);

  bind_class<LabelModel>(module, "LabelModel")
      .def(py::init([](const std::optional<Table>& transition, const std::optional<Table>& mixing) {
             return LabelModel{transition.value_or(Table()), mixing.value_or(Table())};
           }),
           "transition"_a = py::none(), "mixing"_a = py::none());

  bind_class<SmoothLoss>(module, "Loss")
      .def(
          "values",
          [](const SmoothLoss& self, const Eigen::Ref<const Table>& scores, int n_threads) {
            return std::get<0>(apply(self, scores, n_threads, false));
          },
          "scores"_a, "n_threads"_a = 1, WithoutGil())
      .def(
          "differentiate",
          [](const SmoothLoss& self, const Eigen::Ref<const Table>& scores, int n_threads) {
            return apply(self, scores, n_threads, true);
          },
          "scores"_a, "n_threads"_a = 1, WithoutGil());
  bind_class<SquaredLoss, SmoothLoss>(module, "SquaredLoss").def(py::init<Vector>(), "y"_a);
  bind_class<HingeLoss, SmoothLoss>(module, "HingeLoss")
      .def(py::init<Labels, Index, double>(), "labels"_a, "n_classes"_a, "rounding"_a);
  bind_class<SoftmaxLoss, SmoothLoss>(module, "SoftmaxLoss")
      .def(py::init<std::shared_ptr<ProbabilityLoss>, Labels, Index, Flags, LabelModel,
                    LabelModel>(),
           "f"_a, "labels"_a, "n_classes"_a, "clean"_a, "for_clean"_a, "for_noisy"_a);
}

}  // namespace sprl::bindings
