#include "kernels/site_effects.hpp"
#include "bindings/arrays.hpp"

namespace domainshift::bindings {
namespace {
Groups sites_of(py::handle codes, Index n_rows, Index n_sites) {
  require(n_sites > 0, "expected at least one site");
  return {codes_or_null(codes, n_rows, n_sites), n_sites};
}

Summand summand_named(const std::string &name) {
  if (name == "deviations")
    return Summand::deviation;
  if (name == "observed deviations")
    return Summand::observed_deviation;
  require(name == "observed", "expected another summand");
  return Summand::observed;
}
} // namespace

void bind_site_effects(py::module_ &module) {
  module.def("first_observed", [](py::handle x, py::handle codes, py::handle out) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto origins = matrix<double>(out, any, rows.cols);
      const Groups sites = sites_of(codes, rows.rows, origins.rows);
      const py::gil_scoped_release unlocked;
      first_observed(rows, sites, origins);
    });
  });

  module.def("site_sums", [](py::handle x, py::handle codes, py::handle origins, py::handle weights,
                             const std::string &of, py::handle out) {
    const Summand summand = summand_named(of);
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto origin = matrix<const double>(origins, any, rows.cols);
      const Groups sites = sites_of(codes, rows.rows, origin.rows);
      const auto weight = matrix<const double>(weights, rows.rows);
      const auto sums = matrix<double>(out, sites.count * (weight.cols + 1), rows.cols);
      const py::gil_scoped_release unlocked;
      site_sums(rows, sites, origin, weight, summand, sums);
    });
  });

  module.def("shrink_sites",
             [](py::handle counts, bool mean_only, py::handle shifts, py::handle variances) {
               const auto n = matrix<const double>(counts);
               const auto g = matrix<double>(shifts, n.rows, n.cols);
               const auto v = matrix<double>(variances, n.rows, n.cols);
               const py::gil_scoped_release unlocked;
               shrink_sites(n, mean_only, g, v);
             });

  module.def("remove_site_effects", [](py::handle x, py::handle codes, py::handle design,
                                       py::handle coefficients, py::handle offsets,
                                       py::handle losses, py::handle out) {
    bool is_extreme = false;
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto offset = matrix<const double>(offsets, any, rows.cols);
      const auto loss = matrix<const double>(losses, offset.rows, rows.cols);
      const Groups sites = sites_of(codes, rows.rows, offset.rows);
      const auto terms = matrix<const double>(design, rows.rows);
      const auto slopes = matrix<const double>(coefficients, terms.cols, rows.cols);
      const bool by_column = strided<T>(out).col_stride != 1;
      require(!by_column || has_contiguous_columns(rows), "expected contiguous rows");
      const auto result = by_column ? matrix<T>(out.attr("T"), rows.cols, rows.rows)
                                    : matrix<T>(out, rows.rows, rows.cols);
      const auto remove = by_column ? remove_site_effects_by_column<T> : remove_site_effects<T>;
      const py::gil_scoped_release unlocked;
      is_extreme = remove(rows, sites, terms, slopes, offset, loss, result);
    });
    return is_extreme;
  });
}
} // namespace domainshift::bindings
