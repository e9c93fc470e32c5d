#include "bindings/bindings.h"
#include "sprl/calibration/label_likelihood.h"

namespace sprl::bindings {

void register_calibration(py::module_& module) {
  bind_class<LabelLikelihood>(module, "LabelLikelihood")
      .def(py::init<Table, Vector, Labels, Flags, Vector, Table, Table, Table>(), "scores"_a,
           "offset"_a, "labels"_a, "clean"_a, "weights"_a, "counts"_a, "centre"_a, "precision"_a)
      .def(
          "maximise",
          [](const LabelLikelihood& self, Table start, const Table& steps, int n_threads) {
            Workers workers(n_threads, raise_pending_signal);
            return self.maximise(std::move(start), steps, workers);
          },
          "start"_a, "steps"_a, "n_threads"_a, WithoutGil());
}

}  // namespace sprl::bindings
