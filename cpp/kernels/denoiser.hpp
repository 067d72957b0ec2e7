// One layer of a marginalised denoising autoencoder, in closed form.
//
// With keep = 1 - noise, let L be the diagonal (noise keep S_aa + ridge) / keep^2, where S_aa is
// the raw sum of squares, and Z = (X - mean) L^(-1/2). The layer is x A / keep + mean - mean A for
// A = L^(-1/2) B L^(1/2) and B = I - inverse(I + Z'Z) = Z' inverse(I + ZZ') Z.
#pragma once
#include "kernels/cholesky.hpp"
#include "kernels/row_maps.hpp"
#include "kernels/scatter.hpp"

namespace domainshift {

// The column statistics of a layer: `scale` is L^(-1/2).
struct DenoiserColumns {
  View<double> mean, scale;
  double noise;
  double keep() const { return 1 - noise; }
};

// Turns the centred sums of squares in `scale` into the scale.
inline void scale_columns(Index count, double ridge, DenoiserColumns columns) {
  const double keep = columns.keep();
  for (Index j = 0; j < columns.scale.cols; ++j) {
    const double mean = columns.mean(0, j), squares = columns.scale(0, j) + count * mean * mean;
    const double diagonal = (columns.noise * keep * squares + ridge) / (keep * keep);
    // Only an all-zero column has no diagonal, and any scale suits that.
    columns.scale(0, j) = diagonal > 0 ? 1 / std::sqrt(diagonal) : 1;
  }
}

template <class T> void measure_columns(const Rows<T> &x, double ridge, DenoiserColumns columns) {
  std::int64_t count;
  const Groups one{nullptr, 1};
  group_means(x, one, &count, columns.mean);
  sum_deviations(x, one, &count, columns.mean, true, columns.scale);
  scale_columns(count, ridge, columns);
}

// Turns B, in the first d rows of `weights`, into the layer's weights, with the bias last.
template <class T> void unscale_weights(DenoiserColumns columns, View<T> weights) {
  const Index d = weights.cols;
  const double *mean = columns.mean.data, *scale = columns.scale.data;
  std::vector<double> unscale(d);
  for (Index j = 0; j < d; ++j)
    unscale[j] = 1 / (scale[j] * columns.keep());
  for_each_row(d, d, [&](Index a) {
    T *row = weights.row(a);
    double through = 0; // entry a of mean A, read along a row since B is symmetric
#pragma omp simd reduction(+ : through)
    for (Index b = 0; b < d; ++b) {
      through += mean[b] * scale[b] * row[b];
      row[b] = T(row[b] * scale[a] * unscale[b]);
    }
    weights(d, a) = T(mean[a] - through / scale[a]);
  });
}

// Turns the scatter in the first d rows of `weights` into the weights. `scratch` is d x d.
template <class T> void solve_denoiser(DenoiserColumns columns, View<T> scratch, View<T> weights) {
  const Index d = weights.cols;
  const SerialBlas scope(double(d) * d * d);
  const View<T> b = weights.take_rows({0, d});
  const double *scale = columns.scale.data;
  for_each_row(d, d, [&](Index i) {
    for (Index j = 0; j <= i; ++j)
      b.row(i)[j] = T(b.row(i)[j] * scale[i] * scale[j]);
    b(i, i) += 1;
  });
  cholesky(b);
  invert_factor(b, scratch);
  for_each_row(d, d, [&](Index i) {
    for (Index j = 0; j < d; ++j)
      b.row(i)[j] = -b.row(i)[j];
    b(i, i) += 1;
  });
  unscale_weights(columns, weights);
}

// The (d + 1, d) weights from one d x d inverse.
template <class T>
void denoiser_weights(const Rows<T> &x, double ridge, DenoiserColumns columns, View<T> scratch,
                      View<T> weights) {
  const View<T> b = weights.take_rows({0, x.cols});
  const Groups one{nullptr, 1};
  std::int64_t count;
  group_means(x, one, &count, columns.mean);
  scatter<T, T>(x, one, &count, columns.mean, {&b, 1});
  for (Index j = 0; j < x.cols; ++j)
    columns.scale(0, j) = std::max<T>(b(j, j), 0);
  scale_columns(count, ridge, columns);
  solve_denoiser(columns, scratch, weights);
}

// The weights from a factor with B = factor' factor.
template <class T> void expand_factor(Input<T> factor, DenoiserColumns columns, View<T> weights) {
  const View<T> b = weights.take_rows({0, weights.cols});
  rank_update<T>(1, factor.t(), 0, b);
  mirror_lower(b);
  unscale_weights(columns, weights);
}

// Turns rows that hold z B into the layer's output.
template <class T> void activate(Input<T> factor, DenoiserColumns columns, View<T> rows) {
  const Index d = factor.cols;
  const double *mean = columns.mean.data, *scale = columns.scale.data;
  std::vector<T> offset(d), inner(factor.rows), unscale(d);
  for (Index j = 0; j < d; ++j)
    offset[j] = T(mean[j] * scale[j]);
  const View<T> mean_row{offset.data(), 1, d, d, 1},
      inner_row{inner.data(), 1, factor.rows, factor.rows, 1};
  multiply<T>(1, mean_row, factor.t(), 0, inner_row);
  multiply<T>(1, inner_row, factor, 0, mean_row);
  for (Index j = 0; j < d; ++j) {
    unscale[j] = T(1 / (scale[j] * columns.keep()));
    offset[j] = T(mean[j] + columns.noise * offset[j] * unscale[j]);
  }
  for_each_row(rows.rows, d, [&](Index i) {
    T *row = rows.row(i);
    for (Index j = 0; j < d; ++j)
      row[j] = row[j] * unscale[j] + offset[j];
    loops<T>().tanh(row, d);
  });
}

// With fewer rows than features: the (n, d) factor from one n x n Cholesky in `scratch`, and
// unless `hidden` is empty, the layer's output on these rows, where Z B = Z - inverse(I + ZZ') Z.
template <class T>
void denoiser_factor(const Rows<T> &x, DenoiserColumns columns, View<T> scratch, View<T> factor,
                     View<T> hidden) {
  const SerialBlas scope(double(x.rows) * x.rows * x.cols);
  rescale(x, nullptr, columns.mean, columns.scale, factor);
  rank_update<T>(1, factor, 0, scratch);
  for (Index i = 0; i < x.rows; ++i)
    scratch(i, i) += 1;
  cholesky(scratch);
  solve_triangular<T>(scratch, false, factor);
  if (!hidden.data)
    return;
  for_each_row(x.rows, x.cols, [&](Index i) { std::copy_n(factor.row(i), x.cols, hidden.row(i)); });
  solve_triangular<T>(scratch, true, hidden);
  const double *mean = columns.mean.data, *scale = columns.scale.data;
  for_each_row(x.rows, x.cols, [&](Index i) {
    std::vector<T> given(x.cols);
    x.copy_row(i, {0, x.cols}, nullptr, given.data());
    for (Index j = 0; j < x.cols; ++j)
      hidden.row(i)[j] = T((given[j] - mean[j]) * scale[j] - hidden.row(i)[j]);
  });
  activate<T>(factor, columns, hidden);
}

// The layer's output on new rows, from its factor.
template <class T>
void denoise_by_factor(const Rows<T> &x, DenoiserColumns columns, Input<T> factor, View<T> hidden) {
  rescale(x, nullptr, columns.mean, columns.scale, hidden);
  Buffer<T> storage;
  const Blocks batches(x.rows, 2 * product_tile);
  for (Index batch = 0; batch < batches.count; ++batch) {
    const View<T> rows = hidden.take_rows(batches[batch]);
    const View<T> inner = storage.shaped(rows.rows, factor.rows);
    multiply<T>(1, rows, factor.t(), 0, inner);
    multiply<T>(1, inner, factor, 0, rows);
  }
  activate<T>(factor, columns, hidden);
}
} // namespace domainshift
