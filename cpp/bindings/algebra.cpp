#include "bindings/arrays.hpp"
#include "kernels/cholesky.hpp"
#include "kernels/pivoted_cholesky.hpp"
#include "kernels/row_maps.hpp"
#include "kernels/softmax.hpp"

namespace domainshift::bindings {
namespace {
Selection selection(py::handle listed, Index rows) {
  const Index count = listed.is_none() ? rows : Index(py::len(listed));
  return {codes_or_null(listed, count, rows), count};
}
} // namespace

void bind_algebra(py::module_ &module) {
  module.def("multiply", [](py::handle a, py::handle b, py::handle out) {
    with_dtype_of(out, [&]<class T> {
      const auto left = strided<const T>(a), right = strided<const T>(b);
      require(left.cols == right.rows, "the inner sizes differ");
      const auto result = matrix<T>(out, left.rows, right.cols);
      const py::gil_scoped_release unlocked;
      multiply<T>(1, left, right, 0, result);
    });
  });

  module.def("outer_product", [](py::handle a, py::handle out) {
    with_dtype_of(out, [&]<class T> {
      const auto rows = strided<const T>(a);
      const auto result = matrix<T>(out, rows.rows, rows.rows);
      const py::gil_scoped_release unlocked;
      rank_update<T>(1, rows, 0, result);
      mirror_lower(result);
    });
  });

  module.def("cholesky", [](py::handle a) {
    with_dtype_of(a, [&]<class T> {
      const auto factor = square<T>(a);
      const py::gil_scoped_release unlocked;
      cholesky(factor);
    });
  });

  module.def("pivoted_cholesky", [](py::handle a, double tolerance, py::handle order) {
    Index rank = 0;
    with_dtype_of(a, [&]<class T> {
      const auto factor = square<T>(a);
      require(factor.rows > 0, "expected at least one row");
      auto *rows = vector<std::int64_t>(order, factor.rows);
      const py::gil_scoped_release unlocked;
      rank = pivoted_cholesky(factor, tolerance, rows);
    });
    return rank;
  });

  module.def("solve_triangular", [](py::handle l, bool transposed, py::handle b) {
    with_dtype_of(l, [&]<class T> {
      const auto factor = square<const T>(l);
      const auto sides = matrix<T>(b, factor.rows);
      const py::gil_scoped_release unlocked;
      solve_triangular<T>(factor, transposed, sides);
    });
  });

  module.def("copy_dense", [](py::handle x, py::handle listed, py::handle out) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const Selection chosen = selection(listed, rows.rows);
      const auto result = matrix<T>(out, rows.rows, rows.cols);
      const py::gil_scoped_release unlocked;
      copy_dense(rows, chosen, result);
    });
  });

  module.def("rescale", [](py::handle x, py::handle groups, py::handle centres, py::handle scales,
                           py::handle out) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto centre = matrix<const double>(centres, any, rows.cols);
      const auto scale = matrix<const double>(scales, centre.rows, rows.cols);
      require(centre.rows > 0, "expected at least one group");
      const auto *codes = codes_or_null(groups, rows.rows, centre.rows);
      const auto result = matrix<T>(out, rows.rows, rows.cols);
      const py::gil_scoped_release unlocked;
      rescale(rows, codes, centre, scale, result);
    });
  });

  module.def("affine", [](py::handle x, py::handle listed, py::handle centre, py::handle weights,
                          py::handle offset, bool apply_tanh, py::handle out) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const Selection chosen = selection(listed, rows.rows);
      const auto map = matrix<const T>(weights, rows.cols);
      const auto *before = vector_or_null<double>(centre, map.rows);
      const auto *after = vector_or_null<double>(offset, map.cols);
      const auto result = matrix<T>(out, rows.rows, map.cols);
      const py::gil_scoped_release unlocked;
      affine(rows, chosen, before, map, after, apply_tanh, result);
    });
  });

  module.def("summarise_softmax",
             [](py::handle logits, Index models, bool deviations, py::handle out) {
               with_dtype_of(out, [&]<class T> {
                 const auto result = matrix<T>(out);
                 const auto given = matrix<const T>(logits, result.rows);
                 const Index all = models * result.cols;
                 require(given.cols > 0 && (given.cols == all || given.cols == all - models),
                         "expected logits for each class and model");
                 const py::gil_scoped_release unlocked;
                 summarise_softmax<T>(given, models, deviations, result);
               });
             });

  module.def("project", [](py::handle x, py::handle direction, py::handle keys) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto *along = vector<const double>(direction, rows.cols);
      auto *result = vector<double>(keys, rows.rows);
      const py::gil_scoped_release unlocked;
      project(rows, along, result);
    });
  });
}
} // namespace domainshift::bindings
