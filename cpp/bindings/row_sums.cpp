#include "kernels/row_sums.hpp"
#include "bindings/arrays.hpp"

namespace domainshift::bindings {
namespace {
template <class U> View<U> whole_matrix(py::handle object, Index rows, Index cols) {
  const auto view = matrix<U>(object, rows, cols);
  require(cols > 0 && view.row_stride == cols, "expected a contiguous matrix with columns");
  return view;
}

template <class U> View<const U> per_row(py::handle object, Index rows) {
  const auto view = strided<const U>(object);
  require(view.rows == rows, "expected a row of numbers for each row");
  return view;
}

// Calls body<T, U>() with the types of two matrices.
template <class Body> void with_dtypes_of(py::handle first, py::handle second, Body body) {
  with_dtype_of(first, [&]<class T> {
    with_dtype_of(second, [&]<class U> { body.template operator()<T, U>(); });
  });
}
} // namespace

void bind_row_sums(py::module_ &module) {
  module.def("weighted_sums", [](py::handle x, py::handle weights, py::handle sums) {
    with_dtypes_of(x, sums, [&]<class T, class U> {
      const auto rows = rows_of<T>(x);
      const auto given = per_row<U>(weights, rows.rows);
      const auto result = whole_matrix<U>(sums, rows.cols + 1, given.cols);
      const py::gil_scoped_release unlocked;
      weighted_sums(rows, given, result);
    });
  });

  module.def("hessian_product", [](py::handle x, py::handle direction, py::handle offset,
                                   py::handle diagonal, py::handle probabilities,
                                   py::handle changes, py::handle sums) {
    with_dtypes_of(x, sums, [&]<class T, class U> {
      const auto rows = rows_of<T>(x);
      const auto along = matrix<const T>(direction, rows.cols);
      const Index k = along.cols;
      const Curvature<U> curvature{per_row<U>(diagonal, rows.rows),
                                   probabilities.is_none() ? View<const U>{}
                                                           : per_row<U>(probabilities, rows.rows)};
      require((curvature.diagonal.cols == 1 || curvature.diagonal.cols == k) &&
                  (probabilities.is_none() || curvature.probabilities.cols == k),
              "expected a curvature for each output");
      const auto *start = vector<const double>(offset, k);
      const auto change = whole_matrix<U>(changes, rows.rows, k);
      const auto result = whole_matrix<U>(sums, rows.cols + 1, k);
      const py::gil_scoped_release unlocked;
      hessian_product<T, U>(rows, along, start, curvature, change, result);
    });
  });
}
} // namespace domainshift::bindings
