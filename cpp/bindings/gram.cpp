#include "kernels/gram.hpp"
#include "bindings/arrays.hpp"
#include "kernels/nearest.hpp"
#include <map>

namespace domainshift::bindings {
namespace {
using KernelFields = std::tuple<std::string, double, int, double, double>;

Kernel kernel_of(const KernelFields &fields) {
  using enum KernelKind;
  static const std::map<std::string, KernelKind> kinds{
      {"linear", linear},          {"polynomial", polynomial},
      {"cosine", cosine},          {"rbf", rbf},
      {"laplacian", laplacian},    {"squared_distance", squared_distance},
      {"l1_distance", l1_distance}};
  const auto &[name, gamma, degree, coef0, offset] = fields;
  require(kinds.contains(name), "unknown kernel");
  return {kinds.at(name), gamma, degree, coef0, offset};
}

// None for y stands for x itself.
template <class T> std::pair<Rows<T>, Rows<T>> pair_of(py::handle x, py::handle y) {
  const auto left = rows_of<T>(x), right = y.is_none() ? left : rows_of<T>(y);
  require(left.cols == right.cols, "the widths differ");
  return {left, right};
}
} // namespace

void bind_gram(py::module_ &module) {
  module.def("gram", [](py::handle x, py::handle y, const KernelFields &fields, py::handle out) {
    with_dtype_of(x, [&]<class T> {
      const auto [left, right] = pair_of<T>(x, y);
      const auto result = matrix<T>(out, left.rows, right.rows);
      const Kernel kernel = kernel_of(fields);
      const py::gil_scoped_release unlocked;
      gram<T>({left, right, kernel}, y.is_none(), result);
    });
  });

  module.def("gram_dot", [](py::handle x, py::handle y, const KernelFields &fields, py::handle v,
                            py::handle out) {
    with_dtype_of(x, [&]<class T> {
      const auto [left, right] = pair_of<T>(x, y);
      const auto factor = strided<const T>(v);
      require(factor.rows == right.rows, "the inner sizes differ");
      const auto result = matrix<T>(out, left.rows, factor.cols);
      const Kernel kernel = kernel_of(fields);
      const py::gil_scoped_release unlocked;
      gram_dot<T>({left, right, kernel}, y.is_none(), factor, result);
    });
  });

  module.def("nearest", [](py::handle x, py::handle y, py::handle out) {
    with_dtype_of(x, [&]<class T> {
      const auto [left, right] = pair_of<T>(x, y);
      const auto result = matrix<std::int64_t>(out, left.rows);
      require(0 < result.cols && result.cols <= right.rows - y.is_none(),
              "there are not so many rows");
      const py::gil_scoped_release unlocked;
      nearest<T>({left, right, {KernelKind::squared_distance, 1, 1, 0, 0}}, y.is_none(), result);
    });
  });

  module.def("decay", [](py::handle distances, double gamma, double offset, py::handle out) {
    with_dtype_of(out, [&]<class T> {
      const auto from = matrix<const T>(distances);
      const auto result = matrix<T>(out, from.rows, from.cols);
      const py::gil_scoped_release unlocked;
      decay<T>(from, gamma, offset, result);
    });
  });

  module.def("centred_ridge_system", [](py::handle k, py::handle subset, py::handle means,
                                        py::handle weights, double scale, py::handle out) {
    with_dtype_of(out, [&]<class T> {
      const auto from = square<const T>(k);
      const auto result = square<T>(out);
      const auto *chosen = codes_or_null(subset, result.rows, from.rows);
      require(chosen || from.rows == result.rows, "the sizes differ");
      const auto *row_means = vector<const double>(means, result.rows);
      const auto *row_weights = vector<const double>(weights, result.rows);
      const py::gil_scoped_release unlocked;
      centred_ridge_system<T>(from, chosen, row_means, row_weights, scale, result);
    });
  });
}
} // namespace domainshift::bindings
