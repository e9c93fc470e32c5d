#include "bindings/bindings.h"
#include "sprl/loss/gce.h"
#include "sprl/loss/hinge.h"
#include "sprl/loss/logistic.h"
#include "sprl/loss/sce.h"
#include "sprl/loss/softmax_mae.h"
#include "sprl/loss/squared.h"

namespace sprl::bindings {

void register_losses(py::module_& module) {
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
          "differentiate",
          [](const SmoothLoss& self, const Eigen::Ref<const Table>& scores) {
            const Index n = scores.rows();
            require(n == self.n_rows() && scores.cols() == self.n_scores(),
                    "scores needs a line for each label");
            const Table wide = padded(scores);
            Table slopes(n, wide.cols());
            Vector values(n), curvatures(n);
            for (Index at = 0; at < n; at += 256) {
              self.differentiate(Rows(at, std::min<Index>(256, n - at)), &wide(at, 0), &values[at],
                                 &slopes(at, 0), &curvatures[at]);
            }
            return std::tuple(std::move(values), unpadded(std::move(slopes), scores.cols()),
                              std::move(curvatures));
          },
          "scores"_a, WithoutGil());
  bind_class<SquaredLoss, SmoothLoss>(module, "SquaredLoss").def(py::init<Vector>(), "y"_a);
  bind_class<HingeLoss, SmoothLoss>(module, "HingeLoss")
      .def(py::init<Labels, Index, double>(), "labels"_a, "n_classes"_a, "rounding"_a = 0);
  bind_class<SoftmaxLoss, SmoothLoss>(module, "SoftmaxLoss")
      .def(py::init<std::shared_ptr<ProbabilityLoss>, Labels, Index, Flags, LabelModel,
                    LabelModel>(),
           "f"_a, "labels"_a, "n_classes"_a, "clean"_a, "for_clean"_a, "for_noisy"_a);
}

}  // namespace sprl::bindings
