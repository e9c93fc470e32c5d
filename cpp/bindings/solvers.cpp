#include <pybind11/functional.h>

#include "bindings/bindings.h"
#include "sprl/solver/gram_matrix.h"
#include "sprl/solver/hinge.h"
#include "sprl/solver/ridge.h"
#include "sprl/solver/sample.h"
#include "sprl/solver/smooth.h"

namespace sprl::bindings {
namespace {

using SumsTuple = std::tuple<double, Table, double>;  // loss, slope, curvature

void register_normal_matrix(py::module_& module) {
  bind_class<NormalMatrix>(module, "NormalMatrix")
      .def(py::init([](const Design& design) {
             return std::shared_ptr<NormalMatrix>(NormalMatrix::create(design));
           }),
           "design"_a, py::keep_alive<1, 2>())
      .def_property("sums", &NormalMatrix::sums, &NormalMatrix::set_sums)
      .def(
          "reweight", [](NormalMatrix& self, const VectorView& weights) { self.reweight(weights); },
          "weights"_a, WithoutGil())
      .def("degrees_of_freedom", &NormalMatrix::degrees_of_freedom, WithoutGil())
      .def(
          "diagonal_variances",
          [](const NormalMatrix& self) {
            return self.diagonal_variances(self.design().all_rows());
          },
          WithoutGil())
      .def("factor", &NormalMatrix::factor, "ridge"_a, "slack"_a = 1.0, WithoutGil())
      .def_property_readonly("ridge", &NormalMatrix::ridge)
      .def(
          "times_inverse_root",
          [](const NormalMatrix& self, const Table& v) {
            const auto* gram = dynamic_cast<const GramMatrix*>(&self);
            require(gram && v.rows() == self.design().n_features() && v.cols() % 4 == 0,
                    "this needs a Gram matrix, a line a feature and a multiple of 4 columns");
            return gram->times_inverse_root(v);
          },
          "v"_a, WithoutGil())
      .def(
          "precondition",
          [](const NormalMatrix& self, const Table& v) {
            return unpadded(self.precondition(padded(v)), v.cols());
          },
          "v"_a, WithoutGil())
      .def(
          "variances",
          [](const NormalMatrix& self, const RowArray& rows) {
            return self.variances(checked_rows(self.design(), rows));
          },
          "rows"_a = py::none(), WithoutGil());
}

using Callback = std::function<SumsTuple(Table)>;

Evaluate padding(const Callback& evaluate, Index n_scores) {
  return [&evaluate, n_scores](const Coefs& w) {
    const auto [loss, slope, curvature] = evaluate(unpadded(w, n_scores));
    return LossSums{{loss, padded(slope)}, curvature};
  };
}

// `sample` may be None.
std::tuple<Table, double, bool> minimise_callback(const Callback& evaluate, const Penalty& penalty,
                                                  NormalMatrix& normal, double total_weight,
                                                  double tolerance, const Table& start,
                                                  const Callback& sample) {
  const Index n_scores = start.cols();
  const Evaluate all_rows = padding(evaluate, n_scores);
  const Minimum minimum =
      sample ? minimise_from_sample(all_rows, padding(sample, n_scores), penalty, normal,
                                    total_weight, tolerance, padded(start))
             : minimise(all_rows, penalty, normal, total_weight, tolerance, 12, padded(start));
  return {unpadded(minimum.w, n_scores), minimum.loss, minimum.converged};
}

template <class Derived, class OwnLoss>
auto bind_solver(py::module_& module, const char* name) {
  return bind_class<Derived, Solver>(module, name)
      .def(py::init([](const Design& design, std::shared_ptr<OwnLoss> loss) {
             require(loss->n_rows() == design.n_rows(), "the loss needs a label for each row");
             return std::make_shared<Derived>(design, std::move(loss));
           }),
           "design"_a, "loss"_a, py::keep_alive<1, 2>());
}

}  // namespace

void register_solvers(py::module_& module) {
  bind_class<Penalty>(module, "Penalty")
      .def(py::init([](double alpha, double theta, const std::optional<Table>& anchor) {
             return Penalty{alpha, theta, anchor ? padded(*anchor) : Coefs()};
           }),
           "alpha"_a, "theta"_a, "anchor"_a)
      .def("value", [](const Penalty& self, const Table& w) { return self.value(padded(w)); })
      .def("half_gradient", [](const Penalty& self, const Table& w) {
        return unpadded(self.half_gradient(padded(w)), w.cols());
      });
  register_normal_matrix(module);
  module.def("minimise", &minimise_callback, "evaluate"_a, "penalty"_a, "normal"_a,
             "total_weight"_a, "tolerance"_a, "start"_a, "sample"_a, WithoutGil());
  module.def("suits_sample", &suits_sample, "n_rows"_a, "n_features"_a, "n_scores"_a);
  module.def("sample_weights", &sample_weights, "row_weights"_a);

  bind_class<Solver>(module, "Solver")
      .def_property(
          "coefs",
          [](const Solver& self) { return unpadded(self.coefs(), self.loss().n_scores()); },
          [](Solver& self, const Table& w) { self.restart(padded(w)); })
      .def_readwrite("tolerance", &Solver::tolerance)
      .def_property_readonly("total_loss", &Solver::total_loss)
      .def_property_readonly("normal", &Solver::normal)
      .def(
          "solve",
          [](Solver& self, const VectorView& row_weights, const Penalty& penalty) {
            self.check_shapes(row_weights, penalty);
            return self.solve(row_weights, penalty);
          },
          "row_weights"_a, "penalty"_a, WithoutGil());

  bind_solver<HingeSolver, HingeLoss>(module, "HingeSolver");
  bind_solver<RidgeSolver, SquaredLoss>(module, "RidgeSolver")
      .def(
          "residual_sums",
          [](RidgeSolver& self, const VectorView& row_weights) {
            const ValueAndSlope& sums = self.residual_sums(row_weights);
            return std::tuple(sums.value, sums.slope);
          },
          "row_weights"_a, WithoutGil());
  bind_solver<SmoothSolver, SmoothLoss>(module, "SmoothSolver")
      .def_readwrite("uses_sample", &SmoothSolver::uses_sample)
      .def_readwrite("is_rough", &SmoothSolver::is_rough)
      .def("set_loss", &SmoothSolver::set_loss, "loss"_a)
      .def(
          "evaluate",
          [](SmoothSolver& self, const VectorView& row_weights, const Table& w) {
            const LossSums sums = self.evaluate(nonzero_rows(row_weights), row_weights, padded(w));
            return SumsTuple(sums.loss.value, unpadded(sums.loss.slope, w.cols()), sums.curvature);
          },
          "row_weights"_a, "w"_a, WithoutGil());
}

}  // namespace sprl::bindings
