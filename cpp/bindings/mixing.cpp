#include "bindings/arrays.hpp"
#include "kernels/mixture_shares.hpp"
#include "kernels/neighbour_labels.hpp"
#include "kernels/soft_clusters.hpp"

namespace domainshift::bindings {
namespace {
// The fields come in the order of the struct's.
template <class T> SoftClusters<T> clusters_of(py::handle x, const py::tuple &fields) {
  require(fields.size() == 9, "expected other fields");
  SoftClusters<T> c;
  c.x = rows_of<T>(x);
  c.centre = vector<const T>(fields[0], c.x.cols);
  c.order = codes_or_null(fields[1], c.x.rows, c.x.rows);
  const Index n_domains = py::len(fields[2]);
  const auto *sizes = codes_or_null(fields[2], n_domains, c.x.rows + 1);
  require(c.order && std::accumulate(sizes, sizes + n_domains, Index(0)) == c.x.rows,
          "expected each row in one domain");
  c.sizes = {sizes, sizes + n_domains};
  c.corrected = matrix<T>(fields[3], c.x.rows, c.x.cols);
  c.directions = matrix<const double>(fields[4], any, c.x.cols);
  require(c.count() > 0, "expected at least one cluster");
  c.sigma = fields[5].cast<double>();
  c.factors = matrix<const double>(fields[6], n_domains, c.count());
  c.cache = matrix<T>(fields[7], any, c.padded(c.count()));
  c.cache_is_filled = fields[8].cast<bool>();
  return c;
}

View<const std::int64_t> indices_below(py::handle object, Index rows, Index limit) {
  const auto view = matrix<const std::int64_t>(object, rows);
  for (Index i = 0; i < view.rows; ++i)
    require(std::all_of(view.row(i), view.row(i) + view.cols,
                        [&](auto index) { return 0 <= index && index < limit; }),
            "an index is out of range");
  return view;
}
} // namespace

void bind_mixing(py::module_ &module) {
  module.def("cluster_sums",
             [](py::handle x, const py::tuple &fields, py::handle counts, py::handle sums) {
               ClusterCosts costs;
               with_dtype_of(x, [&]<class T> {
                 const auto c = clusters_of<T>(x, fields);
                 const auto count_of = matrix<double>(counts, c.factors.rows, c.count());
                 const auto sum_of =
                     sums.is_none() ? View<double>{}
                                    : matrix<double>(sums, c.factors.rows * c.count(), c.x.cols);
                 const py::gil_scoped_release unlocked;
                 costs = cluster_sums(c, count_of, sum_of);
               });
               return std::pair(costs.least, costs.spread);
             });

  module.def("subtract_shifts", [](py::handle x, const py::tuple &fields, py::handle shifts) {
    with_dtype_of(x, [&]<class T> {
      const auto c = clusters_of<T>(x, fields);
      const auto given = matrix<const double>(shifts, c.factors.rows * c.count(), c.x.cols);
      const py::gil_scoped_release unlocked;
      subtract_shifts(c, given);
    });
  });

  module.def("share_factors", [](py::handle values, py::handle shares, py::handle factors) {
    with_dtype_of(values, [&]<class T> {
      const auto given = matrix<const T>(values);
      require(given.rows > 0 && given.cols > 0, "expected at least one row and one column");
      const T *weights = vector<const T>(shares, given.cols);
      double *result = vector<double>(factors, given.cols);
      const py::gil_scoped_release unlocked;
      share_factors<T>(given, weights, result);
    });
  });

  module.def("smallest_in_rows", [](py::handle values, py::handle out) {
    with_dtype_of(values, [&]<class T> {
      const auto given = matrix<const T>(values);
      const auto result = matrix<std::int64_t>(out, given.rows);
      require(0 < result.cols && result.cols <= given.cols, "expected no more than a row has");
      const py::gil_scoped_release unlocked;
      smallest_in_rows<T>(given, result);
    });
  });

  module.def("inverse_simpson", [](py::handle x, Index first, py::handle nearest, py::handle codes,
                                   Index n_codes, double perplexity, py::handle out) {
    with_dtype_of(x, [&]<class T> {
      const auto rows = rows_of<T>(x);
      const auto labels = indices_below(codes, rows.rows, n_codes);
      const auto result = matrix<double>(out, any, labels.cols);
      const auto found = indices_below(nearest, result.rows, rows.rows);
      require(found.cols > 1 && 0 <= first && first + result.rows <= rows.rows,
              "expected neighbours for rows of x");
      const py::gil_scoped_release unlocked;
      inverse_simpson(rows, first, found, labels, n_codes, perplexity, result);
    });
  });
}
} // namespace domainshift::bindings
