#include "kernels/whitening.hpp"
#include "bindings/arrays.hpp"
#include "kernels/eigen.hpp"
#include "kernels/lanczos.hpp"
#include "kernels/sampling_noise.hpp"

namespace domainshift::bindings {
namespace {
std::span<const double> values_of(py::handle values, Index count) {
  return {vector<const double>(values, count), std::size_t(count)};
}
} // namespace

void bind_whitening(py::module_ &module) {
  module.def("eigendecompose",
             [](const py::list &matrices, const py::list &values, Index largest_for_lapack) {
               require(matrices.size() == values.size(), "the counts differ");
               std::vector<View<double>> views;
               std::vector<double *> outs;
               for (std::size_t k = 0; k < matrices.size(); ++k) {
                 views.push_back(square<double>(matrices[k]));
                 outs.push_back(vector<double>(values[k], views.back().rows));
               }
               const py::gil_scoped_release unlocked;
               eigendecompose(views, outs, largest_for_lapack);
             });

  module.def("lanczos_step", [](py::handle basis, py::handle image, py::handle overlaps,
                                py::handle next) {
    const auto known = matrix<const double>(basis);
    const auto residual = matrix<double>(image, any, known.cols);
    const auto shares = matrix<double>(overlaps, residual.rows);
    require(shares.cols <= known.rows, "expected at most one overlap for each row of the basis");
    const auto result = matrix<double>(next, residual.rows, known.cols);
    const py::gil_scoped_release unlocked;
    lanczos_step(known, residual, shares, result);
  });

  module.def("power_matrix", [](py::handle values, py::handle vectors, double ridge,
                                double exponent, py::handle out) {
    const auto basis = matrix<const double>(vectors);
    const auto spectrum = values_of(values, basis.rows);
    const auto result = matrix<double>(out, basis.cols, basis.cols);
    const py::gil_scoped_release unlocked;
    power_matrix({spectrum, basis.cols, ridge, exponent}, basis, result);
  });

  module.def("apply_power", [](py::handle values, py::handle vectors, double ridge, double exponent,
                               py::handle rows) {
    with_dtype_of(rows, [&]<class T> {
      const auto basis = matrix<const T>(vectors);
      const auto spectrum = values_of(values, basis.rows);
      const auto result = matrix<T>(rows, any, basis.cols);
      const py::gil_scoped_release unlocked;
      apply_power<T>({spectrum, basis.cols, ridge, exponent}, basis, result);
    });
  });

  module.def("column_scales",
             [](py::handle variances, py::handle degrees, Index target, py::handle out) {
               const auto table = matrix<const double>(variances);
               require(0 <= target && target < table.rows, "an index is out of range");
               const double *of_domain = vector<const double>(degrees, table.rows);
               const auto result = matrix<double>(out, table.rows, table.cols);
               const py::gil_scoped_release unlocked;
               column_scales(table, of_domain, target, result);
             });

  module.def("noise_ridge",
             [](py::handle source_values, double source_degrees, py::handle target_values,
                double target_degrees, Index width, py::handle cosines) {
               double ridge = 0;
               with_dtype_of(cosines, [&]<class T> {
                 const auto table = matrix<const T>(cosines);
                 const SampleSpectrum source{values_of(source_values, table.rows), source_degrees},
                     target{values_of(target_values, table.cols), target_degrees};
                 const py::gil_scoped_release unlocked;
                 ridge = noise_ridge<T>(source, target, width, table);
               });
               return ridge;
             });
}
} // namespace domainshift::bindings
