#include <pybind11/functional.h>

#include "bindings/bindings.h"
#include "sprl/pacing/linear_model.h"

namespace sprl::bindings {
namespace {

// Lets a Python class stand under the loop.
class PythonModel final : public PacedModel {
 public:
  Index select(double threshold) override {
    PYBIND11_OVERRIDE_PURE(Index, PacedModel, select, threshold);
  }
  bool refit() override { PYBIND11_OVERRIDE_PURE(bool, PacedModel, refit, ); }
  double objective(double threshold) override {
    PYBIND11_OVERRIDE_PURE(double, PacedModel, objective, threshold);
  }
};

}  // namespace

void register_pacing(py::module_& module) {
  bind_class<PacedModel, PythonModel>(module, "PacedModel").def(py::init());
  bind_class<LinearModel, PacedModel>(module, "LinearModel")
      .def(py::init<Solver&, Flags, Flags, Vector, Penalty>(), "solver"_a, "clean"_a, "barred"_a,
           "sample_weights"_a, "penalty"_a, py::keep_alive<1, 2>())
      .def("start_from_clean_rows", &LinearModel::start_from_clean_rows, WithoutGil())
      .def_property_readonly("selected", [](const LinearModel& self) { return self.selected(); })
      .def_property_readonly("row_weights", &LinearModel::row_weights)
      .def("mask_term", &LinearModel::mask_term, "threshold"_a)
      .def("select", &LinearModel::select, "threshold"_a, WithoutGil());

  bind_class<Options>(module, "Options")
      .def(py::init<double, double, double, double, Index>(), "lambda_init"_a, "lambda_max"_a,
           "mu"_a, "tol"_a, "max_iter"_a);
  bind_class<Summary>(module, "Summary")
      .def_readonly("objective", &Summary::objective)
      .def_readonly("threshold", &Summary::threshold)
      .def_readonly("n_selected", &Summary::n_selected)
      .def_property_readonly("out_of_passes",
                             [](const Summary& self) { return self.stop == Stop::kOutOfPasses; })
      .def_property_readonly("converged",
                             [](const Summary& self) { return self.stop == Stop::kConverged; });
  module.def("pace", &pace, "model"_a, "options"_a, "on_pass"_a, WithoutGil());
}

}  // namespace sprl::bindings
