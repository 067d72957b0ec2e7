// A matrix product on one thread. With one thin factor, the other is streamed where it lies: BLAS
// would first copy it, which takes as long as the product.
#pragma once
#include "support/blas.hpp"
#include "support/simd.hpp"
#include <array>

namespace domainshift {

template <class T>
std::array<const T *, strip_height> strip_of(View<const T> a, Index row, Index col) {
  std::array<const T *, strip_height> starts{};
  for (Index r = 0; r < strip_height && row + r < a.rows; ++r)
    starts[r] = &a(row + r, col);
  return starts;
}

template <class T> void blend(double alpha, Input<T> sums, double beta, View<T> c) {
  assign(c, [&](Index i, Index j) {
    return T(alpha) * sums.row(i)[j] + (beta == 0 ? 0 : T(beta) * c(i, j));
  });
}

// a b, for an a with contiguous rows and so few columns of b that a panel would be mostly padding.
template <class T> View<T> dot_product(Input<T> a, Input<T> b, Buffer<T> &storage) {
  const Index lanes = loops<T>().lanes, whole = a.cols / lanes * lanes;
  const Index padded = (a.cols + lanes - 1) / lanes * lanes;
  T *columns = storage.sized(b.cols * (padded + a.rows));
  for (Index j = 0; j < b.cols; ++j) {
    T *column = columns + j * padded;
    for (Index k = 0; k < whole; ++k)
      column[k] = b(k, j);
    for (Index k = whole, from = a.cols - lanes; k < padded; ++k, ++from)
      column[k] = from < whole ? 0 : b(from, j);
  }
  const View<T> sums{columns + b.cols * padded, a.rows, b.cols, b.cols, 1};
  loops<T>().row_dots(a.data, a.row_stride, a.rows, a.cols, columns, b.cols, sums.data, b.cols);
  return sums;
}

// a b, for a b no wider than a panel.
template <class T> View<T> narrow_product(Input<T> a, Input<T> b, Buffer<T> &storage) {
  const Loops<T> &loop = loops<T>();
  // Down the columns of a, only a short run of cache lines stays at hand.
  const Index depth = a.col_stride == 1 ? 512 : 64, width = loop.panel_width;
  const Index padded = (b.cols + loop.lanes - 1) / loop.lanes * loop.lanes;
  const View<T> space = storage.shaped(a.rows + depth, width),
                panel = space.take_rows({a.rows, space.rows});
  for (Index first = 0; first < a.cols; first += depth) {
    const Index count = std::min(depth, a.cols - first);
    for (Index k = 0; k < count; ++k) {
      std::fill_n(panel.row(k), padded, T(0));
      for (Index j = 0; j < b.cols; ++j)
        panel.row(k)[j] = b(first + k, j);
    }
    for (Index i = 0; i < a.rows; i += strip_height)
      loop.strip_sums(false, strip_of(a, i, first).data(), a.col_stride,
                      std::min<Index>(strip_height, a.rows - i), count, panel.data, padded,
                      first > 0, space.row(i), width);
  }
  return space;
}

// a b, for a few rows of a and a b with contiguous rows of whole vectors.
template <class T> View<T> flat_product(Input<T> a, Input<T> b, Buffer<T> &storage) {
  constexpr Index depth = 24; // as many rows of b as the hardware will prefetch along
  const View<T> sums = storage.shaped(a.rows, b.cols);
  for (Index first = 0; first < a.cols; first += depth)
    for (Index i = 0; i < a.rows; i += strip_height)
      loops<T>().strip_products(strip_of(a, i, first).data(), a.col_stride,
                                std::min<Index>(strip_height, a.rows - i),
                                std::min(depth, a.cols - first), b.row(first), b.row_stride, b.cols,
                                first > 0, sums.row(i), sums.row_stride);
  return sums;
}

// c = alpha a b + beta c
template <class T> void tile_product(double alpha, Input<T> a, Input<T> b, double beta, View<T> c) {
  const Loops<T> &loop = loops<T>();
  if (std::min(c.rows, c.cols) > loop.panel_width || a.cols < 16 || std::max(c.rows, c.cols) < 16)
    return blas::gemm<T>(alpha, a, b, beta, c);
  if (c.cols > c.rows) {
    std::swap(a, b);
    a = a.t(), b = b.t(), c = c.t();
  }
  thread_local Buffer<T> storage;
  if (a.col_stride == 1 && b.cols * (a.cols / loop.lanes + 6) < a.cols)
    return blend<T>(alpha, dot_product<T>(a, b, storage), beta, c);
  const bool flat = a.row_stride == 1 && b.cols <= 2 * strip_height;
  const Range whole{0, flat ? a.rows / loop.lanes * loop.lanes : 0}, rest{whole.end, a.rows};
  if (whole.size() > 0)
    blend<T>(alpha, flat_product<T>(b.t(), a.take_rows(whole).t(), storage), beta,
             c.take_rows(whole).t());
  if (rest.size() > 0)
    blend<T>(alpha, narrow_product<T>(a.take_rows(rest), b, storage), beta, c.take_rows(rest));
}
} // namespace domainshift
