#pragma once

#include <pybind11/eigen.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "sprl/base/errors.h"
#include "sprl/matrix/design.h"

namespace sprl::bindings {

namespace py = pybind11;
using namespace pybind11::literals;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

// Local to the module, so that the builds for two SIMD levels can be loaded side by side.
template <class T, class... Bases>
auto bind_class(py::module_& module, const char* name) {
  return py::class_<T, Bases..., std::shared_ptr<T>>(module, name, py::module_local());
}

// Python's tables have one column a score; the core's are padded.
inline Table padded(const Eigen::Ref<const Table>& table) {
  if (table.cols() == padded_width(table.cols())) return table;
  Table wide = Table::Zero(table.rows(), padded_width(table.cols()));
  wide.leftCols(table.cols()) = table;
  return wide;
}

inline Table unpadded(Table table, Index n_scores) {
  if (table.cols() == n_scores) return table;
  return table.leftCols(n_scores);
}

inline void raise_pending_signal() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

using RowArray = std::optional<Eigen::Ref<const Eigen::Matrix<Index, Eigen::Dynamic, 1>>>;

inline Rows checked_rows(const Design& design, const RowArray& rows) {
  if (!rows) return design.all_rows();
  Index previous = -1;
  for (const Index row : *rows) {
    require(previous < row && row < design.n_rows(), "rows must be ascending and in range");
    previous = row;
  }
  return Rows(rows->data(), rows->size());
}

void register_matrices(py::module_& module);
void register_losses(py::module_& module);
void register_solvers(py::module_& module);
void register_pacing(py::module_& module);
void register_noise(py::module_& module);
void register_answers(py::module_& module);

}  // namespace sprl::bindings
