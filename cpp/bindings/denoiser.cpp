#include "kernels/denoiser.hpp"
#include "bindings/arrays.hpp"

namespace domainshift::bindings {
namespace {
// `statistics` holds the means above the scales. Only fitting writes to it.
DenoiserColumns columns_of(py::handle statistics, Index width, double noise) {
  const auto both = matrix<const double>(statistics, 2, width);
  const View<double> view{const_cast<double *>(both.data), 2, width, both.row_stride, 1};
  return {view.take_rows({0, 1}), view.take_rows({1, 2}), noise};
}
} // namespace

void bind_denoiser(py::module_ &module) {
  module.def("denoiser_weights", [](py::handle x, double noise, double ridge, py::handle statistics,
                                    py::handle scratch, py::handle weights) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto columns = columns_of(statistics, rows.cols, noise);
      const auto work = matrix<T>(scratch, rows.cols, rows.cols);
      const auto result = matrix<T>(weights, rows.cols + 1, rows.cols);
      const py::gil_scoped_release unlocked;
      denoiser_weights(rows, ridge, columns, work, result);
    });
  });

  module.def("solve_denoiser", [](Index count, double noise, double ridge, py::handle statistics,
                                  py::handle scratch, py::handle weights) {
    const auto work = square<double>(scratch);
    const auto columns = columns_of(statistics, work.cols, noise);
    const auto result = matrix<double>(weights, work.cols + 1, work.cols);
    const py::gil_scoped_release unlocked;
    scale_columns(count, ridge, columns);
    solve_denoiser(columns, work, result);
  });

  module.def("denoiser_factor", [](py::handle x, double noise, double ridge, py::handle statistics,
                                   py::handle scratch, py::handle factor, py::handle hidden) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto columns = columns_of(statistics, rows.cols, noise);
      const auto work = matrix<T>(scratch, rows.rows, rows.rows);
      const auto result = matrix<T>(factor, rows.rows, rows.cols);
      const auto output = hidden.is_none() ? View<T>{} : matrix<T>(hidden, rows.rows, rows.cols);
      const py::gil_scoped_release unlocked;
      measure_columns(rows, ridge, columns);
      denoiser_factor(rows, columns, work, result, output);
    });
  });

  module.def("expand_factor",
             [](py::handle factor, double noise, py::handle statistics, py::handle weights) {
               with_dtype_of(factor, [&]<class T> {
                 const auto from = matrix<const T>(factor);
                 const auto columns = columns_of(statistics, from.cols, noise);
                 const auto result = matrix<T>(weights, from.cols + 1, from.cols);
                 const py::gil_scoped_release unlocked;
                 expand_factor<T>(from, columns, result);
               });
             });

  module.def("denoise_by_factor", [](py::handle x, py::handle factor, double noise,
                                     py::handle statistics, py::handle hidden) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto columns = columns_of(statistics, rows.cols, noise);
      const auto from = matrix<const T>(factor, any, rows.cols);
      const auto result = matrix<T>(hidden, rows.rows, rows.cols);
      const py::gil_scoped_release unlocked;
      denoise_by_factor<T>(rows, columns, from, result);
    });
  });
}
} // namespace domainshift::bindings
