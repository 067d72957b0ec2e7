#include "bindings/arrays.hpp"
#include "kernels/sinkhorn.hpp"

namespace domainshift::bindings {
namespace {
// From (rows, masses, offsets, rho).
template <class T> TransportSide<T> side_of(const py::tuple &parts) {
  const Rows<T> rows = rows_of<T>(parts[0]);
  const TransportSide<T> side{rows, vector<const double>(parts[1], rows.rows),
                              vector<const double>(parts[2], rows.rows), parts[3].cast<double>()};
  require(side.rho > 0, "expected a positive rho");
  return side;
}
} // namespace

void bind_transport(py::module_ &module) {
  module.def("sinkhorn", [](const py::tuple &x, const py::tuple &y, double epsilon,
                            double tolerance, Index most_sweeps, bool symmetric, py::handle stored,
                            py::handle potentials, py::handle minima, py::handle shares) {
    std::pair<Index, double> result;
    with_dtype_of(x[0], [&]<class T> {
      const auto left = side_of<T>(x), right = side_of<T>(y);
      const Index n = left.rows.rows, m = right.rows.rows;
      require(left.rows.cols == right.rows.cols, "the widths differ");
      require(epsilon > 0 && most_sweeps > 0, "expected a positive epsilon and count");
      require(!symmetric || n == m, "the sizes differ");
      const auto kernel = matrix<T>(stored, any, padded_length(m));
      require(kernel.rows <= n, "the kernel has too many rows");
      const SinkhornState state{vector<double>(potentials, m), vector<double>(minima, n),
                                vector<double>(shares, m)};
      const py::gil_scoped_release unlocked;
      result =
          sinkhorn<T>(left, right, {epsilon, tolerance, most_sweeps, symmetric}, kernel, state);
    });
    return result;
  });

  module.def("soft_minima",
             [](py::handle x, py::handle y, py::handle terms, double epsilon, py::handle minima,
                py::handle mean_costs, py::handle shares, py::handle masses) {
               with_dtype_of(x, [&]<class T> {
                 const auto left = rows_of<T>(x), right = rows_of<T>(y);
                 require(left.cols == right.cols, "the widths differ");
                 require(epsilon > 0, "expected a positive epsilon");
                 const SoftMinima<T> out{
                     vector<double>(minima, left.rows),
                     mean_costs.is_none() ? nullptr : vector<double>(mean_costs, left.rows),
                     shares.is_none() ? View<T>{} : matrix<T>(shares, left.rows, right.rows),
                     vector_or_null<double>(masses, left.rows)};
                 const auto *column_terms = vector<const double>(terms, right.rows);
                 const py::gil_scoped_release unlocked;
                 soft_minima<T>(left, right, column_terms, epsilon, out);
               });
             });
}
} // namespace domainshift::bindings
