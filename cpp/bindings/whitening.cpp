#include "kernels/whitening.hpp"
#include "bindings/arrays.hpp"
#include "kernels/eigen.hpp"

namespace domainshift::bindings {
namespace {
std::span<const double> values_of(py::handle values, Index count) {
  return {vector<const double>(values, count), std::size_t(count)};
}
} // namespace

void bind_whitening(py::module_ &module) {
  module.def("eigendecompose", [](const py::list &matrices, const py::list &values) {
    require(matrices.size() == values.size(), "the counts differ");
    std::vector<View<double>> views;
    std::vector<double *> outs;
    for (std::size_t k = 0; k < matrices.size(); ++k) {
      views.push_back(square<double>(matrices[k]));
      outs.push_back(vector<double>(values[k], views.back().rows));
    }
    const py::gil_scoped_release unlocked;
    eigendecompose(views, outs);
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
}
} // namespace domainshift::bindings
