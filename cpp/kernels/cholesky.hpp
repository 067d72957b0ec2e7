// Cholesky factors, solves and inverses in tiles. LAPACK's threaded versions cannot be
// interrupted, and OpenBLAS's threaded SYRK, which they call, crashes from 20,000 rows.
#pragma once
#include "kernels/products.hpp"
#include <stdexcept>

namespace domainshift {

struct NotPositiveDefinite : std::domain_error {
  NotPositiveDefinite() : std::domain_error("the matrix is not positive definite to rounding") {}
};

// Overwrites the lower triangle with l, where a = l l'. The upper triangle is left alone.
template <class T> void cholesky(View<T> a) {
  const Index n = a.rows;
  const SerialBlas scope(double(n) * n * n / 3);
  const Blocks steps(n, n < 3000 ? 128 : 256);
  Buffer<T> scratch;
  for (Index step = 0; step < steps.count; ++step) {
    const Range pivot = steps[step], rest{pivot.end, n};
    const View<T> diagonal = a.block(pivot, pivot), panel = a.block(rest, pivot);
    if (!blas::potrf(diagonal))
      throw NotPositiveDefinite();
    if (rest.size() == 0)
      break;
    // A product with the small inverse runs at twice the speed of a triangular solve.
    const View<T> inverse = scratch.shaped(pivot.size(), pivot.size());
    for (Index i = 0; i < inverse.rows; ++i)
      std::copy_n(diagonal.row(i), i + 1, inverse.row(i));
    blas::trtri(inverse);
    const Blocks strips = Blocks::at_most(panel.rows, 2 * scope.threads());
    parallel_for(strips.count, double(panel.rows) * panel.cols * panel.cols, [&](Index strip) {
      blas::trmm_transposed<T>(inverse, panel.take_rows(strips[strip]));
    });
    rank_update<T>(-1, panel, 1, a.block(rest, rest));
  }
}

// b = inverse(l) b, or inverse(l') b, mostly by products. With a worker it stays on that thread;
// without, the products are shared out.
template <class T> void substitute(Input<T> l, bool transposed, View<T> b, Worker *worker) {
  if (l.rows <= 64)
    return blas::trsm<T>(l, transposed, b);
  const Index middle = (l.rows / 2 + 15) / 16 * 16;
  const Range top{0, middle}, bottom{middle, l.rows};
  const Range first = transposed ? bottom : top, second = transposed ? top : bottom;
  substitute<T>(l.block(first, first), transposed, b.take_rows(first), worker);
  const View<const T> link = transposed ? l.block(bottom, top).t() : l.block(bottom, top);
  if (!worker)
    multiply<T>(-1, link, b.take_rows(first), 1, b.take_rows(second));
  const Blocks strips(second.size(), 2 * product_tile);
  for (Index s = 0; worker && s < strips.count; ++s) {
    if (worker->cancelled())
      return;
    tile_product<T>(-1, link.take_rows(strips[s]), b.take_rows(first), 1,
                    b.take_rows(second).take_rows(strips[s]));
  }
  substitute<T>(l.block(second, second), transposed, b.take_rows(second), worker);
}

template <class T> void solve_triangular(Input<T> l, bool transposed, View<T> b) {
  const double work = double(l.rows) * l.rows * std::max<double>(b.cols, work_per_value);
  const SerialBlas scope(work);
  if (b.cols < 64 * scope.threads())
    return substitute<T>(l, transposed, b, nullptr);
  const Index rounds = b.cols / (640 * scope.threads()) + 1;
  const Blocks panels = Blocks::at_most(b.cols, rounds * scope.threads());
  parallel_with_state(panels.count, work, [&] {
    return [&](Index panel, Worker &worker) {
      substitute<T>(l, transposed, b.take_cols(panels[panel]), &worker);
    };
  });
}

// Overwrites a Cholesky factor with the whole inverse of l l'. `scratch` has the same shape.
template <class T> void invert_factor(View<T> l, View<T> scratch) {
  const Index n = l.rows;
  const double work = double(n) * n * n / 3;
  const LowerTiling tiles(n, std::min<Index>(triangle_tile(n), 384));
  parallel_with_state(tiles.blocks.count, work, [&] {
    return [&](Index panel, Worker &worker) {
      const Range cols = tiles.blocks[panel], below{cols.begin, n};
      const View<T> part = scratch.block(below, cols);
      fill(part, 0);
      for (Index j = 0; j < part.cols; ++j)
        part(j, j) = 1;
      substitute<T>(l.block(below, below), false, part, &worker);
    };
  });
  parallel_for(tiles.count(), work, [&](Index tile) {
    const auto [rows, cols] = tiles[tile];
    rank_update_tile<T>(1, scratch.take_rows({rows.begin, n}).t(), 0, l, rows, cols);
    mirror_tile(l, rows, cols);
  });
}
} // namespace domainshift
