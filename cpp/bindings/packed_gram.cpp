#include "kernels/packed_gram.hpp"
#include "bindings/arrays.hpp"

namespace domainshift::bindings {
namespace {
template <class Value> PackedGram<Value> packed(py::handle values, Index size) {
  const PackedGram<Value> gram{matrix<Value>(values), size};
  require(0 < gram.side() && gram.side() <= GramTile<double>::width &&
              gram.values.rows == gram.stored_rows(),
          "expected the tiles of a lower triangle");
  return gram;
}
} // namespace

void bind_packed_gram(py::module_ &module) {
  module.def("pack_gram",
             [](py::handle x, bool manhattan, double gamma, double offset, py::handle out) {
               with_dtype_of(x, [&]<class T> {
                 const auto rows = rows_of<T>(x);
                 const auto result = packed<float>(out, rows.rows);
                 const KernelKind kind = manhattan ? KernelKind::laplacian : KernelKind::rbf;
                 const py::gil_scoped_release unlocked;
                 pack_gram<T>({rows, rows, {kind, gamma, 1, 0, offset}}, result);
               });
             });

  module.def("multiply_packed", [](py::handle values, py::handle v, py::handle out) {
    const auto factor = matrix<const float>(v);
    const auto gram = packed<const float>(values, factor.rows);
    const auto result = matrix<double>(out, factor.rows, factor.cols);
    require(result.row_stride == result.cols, "expected a contiguous output");
    const py::gil_scoped_release unlocked;
    multiply_packed(gram, factor, result);
  });
}
} // namespace domainshift::bindings
