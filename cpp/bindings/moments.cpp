#include "bindings/arrays.hpp"
#include "kernels/scatter.hpp"

namespace domainshift::bindings {

void bind_moments(py::module_ &module) {
  module.def("weighted_scatter", [](py::handle x, py::handle roots, py::handle out) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto *factors = vector<const double>(roots, rows.rows);
      const auto result = matrix<double>(out, rows.cols, rows.cols);
      const py::gil_scoped_release unlocked;
      weighted_scatter(rows, factors, result);
    });
  });

  module.def("moments", [](py::handle x, py::handle codes, py::handle counts, py::handle means,
                           py::handle squares, py::handle scatters) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const Index d = rows.cols;
      const auto mean = matrix<double>(means, any, d);
      require(mean.rows > 0, "expected at least one group");
      const Groups groups{codes_or_null(codes, rows.rows, mean.rows), mean.rows};
      auto *count = vector<std::int64_t>(counts, groups.count);
      const auto square =
          squares.is_none() ? View<double>{} : matrix<double>(squares, groups.count, d);
      std::vector<View<double>> outs;
      if (!scatters.is_none()) {
        const auto stacked = matrix<double>(scatters, any, d);
        require(stacked.rows == d || stacked.rows == groups.count * d,
                "expected one scatter matrix, or one per group");
        for (Index start = 0; start < stacked.rows; start += d)
          outs.push_back(stacked.take_rows({start, start + d}));
      }
      const py::gil_scoped_release unlocked;
      group_means(rows, groups, count, mean);
      if (square.data)
        sum_deviations(rows, groups, count, mean, true, square);
      if (!outs.empty())
        scatter<T, double>(rows, groups, count, mean, outs);
    });
  });
}
} // namespace domainshift::bindings
