// Maps that treat each row of the data by itself. Null vectors are left out of the formulas.
#pragma once
#include "kernels/products.hpp"
#include <vector>

namespace domainshift {

// out = x, in the chosen rows of both.
template <class T> void copy_dense(const Rows<T> &x, Selection chosen, View<T> out) {
  for_each_row(chosen.count, x.cols,
               [&](Index i) { x.copy_row(chosen[i], {0, x.cols}, nullptr, out.row(chosen[i])); });
}

// out_i = (x_i - centres[g]) * scales[g], where g is groups[i], or 0 without groups.
template <class T>
void rescale(const Rows<T> &x, const std::int64_t *groups, Input<double> centres,
             Input<double> scales, View<T> out) {
  for_each_row(x.rows, x.cols, [&](Index i) {
    const Index group = groups ? groups[i] : 0;
    const double *centre = centres.row(group), *scale = scales.row(group);
    T *row = out.row(i);
    x.copy_row(i, {0, x.cols}, nullptr, row);
    for (Index j = 0; j < x.cols; ++j)
      row[j] = T((row[j] - centre[j]) * scale[j]);
  });
}

// out = (x - centre) matrix + offset, then tanh if `apply_tanh`, in the chosen rows of both.
// `matrix` has contiguous rows.
template <class T>
void affine(const Rows<T> &x, Selection chosen, const double *centre, Input<T> matrix,
            const double *offset, bool apply_tanh, View<T> out) {
  const bool by_index = x.follows_indices(out.cols);
  // The tiles lose `near`, the centre as T holds it; the offset makes up for the rest.
  std::vector<T> near(centre && !by_index ? x.cols : 0), start(out.cols);
  std::vector<double> total(out.cols);
  if (offset)
    std::copy_n(offset, out.cols, total.begin());
  for (Index k = 0; centre && k < x.cols; ++k) {
    const double rest = by_index ? centre[k] : centre[k] - (near[k] = T(centre[k]));
    for (Index j = 0; rest != 0 && j < out.cols; ++j)
      total[j] -= rest * matrix.row(k)[j];
  }
  std::copy(total.begin(), total.end(), start.begin());

  const double work = (by_index ? 8 * x.density() : 2) * chosen.count * x.cols * (out.cols + 8.0);
  const SerialBlas scope(work);
  const Index widest = std::max(x.cols, out.cols);
  // Narrow products go in short tiles, which stay in cache from packing to output.
  const Index tallest =
      std::clamp<Index>(std::max(3 * widest / 2, 16384 / widest), 192, product_tile);
  const Tiling tiles(chosen.count, out.cols, by_index ? 4096 : tallest,
                     by_index ? Index(1024 / sizeof(T)) : product_tile, scope.threads());
  const Blocks depths(x.cols, product_tile);
  parallel_with_state(tiles.count(), work, [&] {
    return [&, scratch = Buffer<T>(), results = Buffer<T>()](Index task, Worker &worker) mutable {
      const auto [rows, cols] = tiles[task];
      const View<T> tile =
          chosen.listed ? results.shaped(rows.size(), cols.size()) : out.block(rows, cols);
      assign(tile, [&, first = cols.begin](Index, Index j) { return start[first + j]; });
      for (Index i = 0; by_index && i < tile.rows; ++i)
        x.add_row_product(chosen[rows.begin + i], matrix.take_cols(cols), tile.row(i));
      for (Index k = 0; !by_index && k < depths.count && !worker.cancelled(); ++k)
        tile_product<T>(1, x.tile(chosen, rows, depths[k], centre ? near.data() : nullptr, scratch),
                        matrix.block(depths[k], cols), 1, tile);
      for (Index i = 0; apply_tanh && i < tile.rows; ++i)
        loops<T>().tanh(tile.row(i), tile.cols);
      for (Index i = 0; chosen.listed && i < tile.rows; ++i)
        std::copy_n(tile.row(i), tile.cols, &out(chosen[rows.begin + i], cols.begin));
    };
  });
}

// keys_i = x_i . direction, summed in column order in float64, so that dense and sparse rows of
// the same values get the same key wherever they stand.
template <class T> void project(const Rows<T> &x, const double *direction, double *keys) {
  constexpr Index together = 8;
  const Index groups = (x.rows + together - 1) / together;
  for_each_row(groups, Index(x.stored() / groups) + 1, [&](Index group) {
    const Index first = group * together, count = std::min(together, x.rows - first);
    double sums[together] = {};
    if (x.sparse()) {
      for (Index i = 0; i < count; ++i)
        for (auto [e, end] = x.entries(first + i); e < end; ++e)
          sums[i] += x.values[e] * direction[x.columns[e]];
    } else {
      for (Index j = 0; j < x.cols; ++j)
        for (Index i = 0; i < together; ++i)
          sums[i] += x.dense(first + std::min(i, count - 1), j) * direction[j];
    }
    std::copy_n(sums, count, keys + first);
  });
}
} // namespace domainshift
