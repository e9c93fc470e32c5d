#include <pybind11/numpy.h>

#include "bindings/bindings.h"
#include "sprl/matrix/csr.h"
#include "sprl/matrix/dense.h"
#include "sprl/matrix/design.h"

namespace sprl::bindings {
namespace {

template <class Scalar>
using Contiguous = py::array_t<Scalar, py::array::c_style>;

// A view that keeps the arrays behind it alive. Only Python drops references to one, with the GIL.
std::shared_ptr<Matrix> owning(Matrix* view, py::object arrays) {
  return {view, [arrays](Matrix* matrix) { delete matrix; }};
}

template <class Scalar>
std::shared_ptr<Matrix> dense(const py::array_t<Scalar>& x, bool on_disk) {
  require(x.ndim() == 2, "X must have two dimensions");
  const auto step = [&](int axis) {
    return x.shape(axis) > 1 ? x.strides(axis) / static_cast<Index>(sizeof(Scalar)) : 1;
  };
  const Index n = x.shape(0), p = x.shape(1);
  if (step(1) == 1) {
    return owning(new DenseMatrix<Scalar>({x.data(), step(0), n, p, on_disk}, n, p), x);
  }
  require(step(0) == 1, "X needs contiguous rows or columns");
  std::vector<const Scalar*> starts(p);
  for (Index j = 0; j < p; ++j) starts[j] = x.data() + j * step(1);
  return owning(new DenseMatrix<Scalar>(DenseCells(std::move(starts)), n, p), x);
}

template <class Scalar>
std::shared_ptr<Matrix> columns(const std::vector<Contiguous<Scalar>>& arrays, Index n_rows) {
  std::vector<const Scalar*> starts;
  for (const auto& array : arrays) {
    require(array.size() == n_rows, "each column needs a value a row");
    starts.push_back(array.data());
  }
  return owning(new DenseMatrix<Scalar>(DenseCells(std::move(starts)), n_rows, arrays.size()),
                py::cast(arrays));
}

template <class Scalar, class Position>
std::shared_ptr<Matrix> csr(const Contiguous<Scalar>& values, const Contiguous<Position>& columns,
                            const Contiguous<Position>& row_starts, Index n_rows,
                            Index n_features) {
  require(row_starts.size() == n_rows + 1 && values.size() == columns.size(),
          "X is a malformed CSR matrix: the lengths of its arrays disagree");
  const CsrData<Scalar, Position> data{values.data(), columns.data(), row_starts.data()};
  return owning(new CsrMatrix<Scalar, Position>(data, n_rows, n_features, values.size()),
                py::make_tuple(values, columns, row_starts));
}

// noconvert: an array that would need a copy is refused, so that none is made silently.
template <class Scalar>
void register_views(py::module_& module) {
  module.def("dense", &dense<Scalar>, "x"_a.noconvert(), "on_disk"_a = false);
  module.def("columns", &columns<Scalar>, "arrays"_a.noconvert(), "n_rows"_a);
  const auto register_csr = [&](auto view) {
    module.def("csr", view, "values"_a.noconvert(), "columns"_a.noconvert(),
               "row_starts"_a.noconvert(), "n_rows"_a, "n_features"_a);
  };
  register_csr(&csr<Scalar, std::int32_t>);
  register_csr(&csr<Scalar, std::int64_t>);
}

using CoordinateTuple = std::tuple<Vector, Vector, Vector, bool>;

}  // namespace

void register_matrices(py::module_& module) {
  bind_class<Matrix>(module, "Matrix")
      .def_readonly("n_rows", &Matrix::n_rows)
      .def_readonly("n_features", &Matrix::n_features)
      .def_readonly("n_stored", &Matrix::n_stored)
      .def_readonly("sparse", &Matrix::sparse)
      .def("has_duplicates", &Matrix::has_duplicates, WithoutGil());
  module.def("suits_gram", &suits_gram, "n_rows"_a, "n_features"_a, "n_stored"_a);
  register_views<double>(module);
  register_views<float>(module);

  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const BadCell& cell) {
      const auto type = py::module_::import("sprl._base.errors").attr("BadCellError");
      py::set_error(type, type(cell.row, cell.column, cell.value));
    }
  });

  bind_class<Design>(module, "Design")
      .def(py::init([](std::shared_ptr<Matrix> x, int n_threads) {
             require(n_threads >= 1, "n_threads must be at least 1");
             return std::make_shared<Design>(
                 std::move(x), std::make_shared<Workers>(n_threads, raise_pending_signal));
           }),
           "x"_a, "n_threads"_a)
      .def("choose_pivots", &Design::choose_pivots, "row_weights"_a, "intercept"_a, "standardize"_a,
           WithoutGil())
      .def(
          "measure",
          [](const Design& self, const VectorView& weights, const RowArray& rows) {
            return self.measure(checked_rows(self, rows), weights).table();
          },
          "weights"_a, "rows"_a = py::none(), WithoutGil())
      .def(
          "scale",
          [](Design& self, const Table& sums, double total_weight, bool standardize) {
            self.scale(ColumnSums::from_table(sums), total_weight, standardize);
          },
          "sums"_a, "total_weight"_a, "standardize"_a)
      .def_property_readonly("n_rows", &Design::n_rows)
      .def_property_readonly("n_features", &Design::n_features)
      .def_readwrite("uses_gram", &Design::uses_gram)
      .def(
          "set_spectrum",
          [](Design& self, Table directions, Vector eigenvalues, Table squares) {
            const Index p = self.n_features(), rank = directions.cols();
            require(directions.rows() == p && eigenvalues.size() == p && rank < p &&
                        rank % 4 == 0 && squares.rows() == self.n_rows() &&
                        squares.cols() == rank + 1,
                    "the spectrum has the wrong shape");
            self.spectrum = std::make_shared<Spectrum>(
                Spectrum{std::move(directions), std::move(eigenvalues), std::move(squares)});
          },
          "directions"_a, "eigenvalues"_a, "squares"_a)
      .def_property(
          "coordinates",
          [](const Design& self) {
            const Coordinates& c = self.coordinates();
            return CoordinateTuple(c.shift, c.gain, c.sizes, self.has_intercept());
          },
          [](Design& self, const CoordinateTuple& values) {
            const auto& [shift, gain, sizes, intercept] = values;
            require(gain.size() == self.n_features(), "coordinates need an entry a feature");
            self.set_coordinates({shift, gain, sizes, 1.0 * intercept, gain.isOnes(0)});
          })
      .def("find_bad_cell", &Design::find_bad_cell, WithoutGil())
      .def(
          "scores",
          [](const Design& self, const Table& w, const RowArray& rows, bool squared) {
            require(w.rows() == self.n_features() + 1, "w needs a line a feature, and one more");
            return unpadded(self.scores(checked_rows(self, rows), padded(w), squared), w.cols());
          },
          "w"_a, "rows"_a = py::none(), "squared"_a = false, WithoutGil())
      .def(
          "scores_and_squares",
          [](const Design& self, const VectorView& w, const VectorView& v) {
            require(w.size() == self.n_features() + 1 && v.size() == w.size(),
                    "w and v need an entry a feature, and one more");
            return self.scores_and_squares(self.all_rows(), w, v);
          },
          "w"_a, "v"_a, WithoutGil())
      .def(
          "accumulate",
          [](const Design& self, const Eigen::Ref<const Table>& factors, const RowArray& rows) {
            const Rows checked = checked_rows(self, rows);
            require(factors.rows() == checked.size(), "factors needs a line a row");
            return unpadded(self.accumulate(checked, padded(factors)), factors.cols());
          },
          "factors"_a, "rows"_a = py::none(), WithoutGil())
      .def(
          "spans",
          [](const Design& self, const RowArray& rows) {
            return self.spans(checked_rows(self, rows));
          },
          "rows"_a, WithoutGil())
      .def(
          "gather",
          [](const Design& self, const RowArray& rows) {
            return self.gather(checked_rows(self, rows));
          },
          "rows"_a, WithoutGil());
}

}  // namespace sprl::bindings
