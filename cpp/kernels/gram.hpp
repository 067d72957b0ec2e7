// Gram matrices, stored or multiplied tile by tile.
#pragma once
#include "kernels/gram_tile.hpp"

namespace domainshift {

// Calls body(rows, cols, lane, tile maker, scratch) for each tile, or each on and below the
// diagonal. One task takes a block of rows along one of the `lanes` that divide the columns.
template <class T, class Body>
void for_each_gram_tile(const GramProblem<T> &problem, bool lower, Index lanes, Body body) {
  const Index side = problem.tile_side();
  const Index height = std::clamp<Index>(problem.x.rows / (lower ? 6 : 4), 128, side);
  const Blocks rows(problem.x.rows, height), cols(problem.y.rows, lower ? height : side);
  parallel_with_state(rows.count * lanes, problem.work(), [&] {
    return [&, maker = GramTile<T>(problem), scratch = Buffer<T>()](Index task,
                                                                    Worker &worker) mutable {
      // The longest rows of a triangle go first.
      const Index block = rows.count - 1 - task / lanes, lane = task % lanes;
      const Index count = lower ? block + 1 : cols.count;
      for (Index j = lane * count / lanes; j < (lane + 1) * count / lanes && !worker.cancelled();
           ++j)
        body(rows[block], cols[j], lane, maker, scratch);
    };
  });
}

// A few rows against many columns give the threads too few blocks, so the columns are divided.
template <class T> Index lanes_for(const GramProblem<T> &problem) {
  return problem.x.rows > 2048 ? 1 : std::clamp<Index>(problem.y.rows / 1024, 1, 8);
}

// out = k(x, y). With `symmetric`, y is x and half of the matrix is mirrored.
template <class T> void gram(const GramProblem<T> &problem, bool symmetric, View<T> out) {
  const Kernel &kernel = problem.kernel;
  for_each_gram_tile(problem, symmetric, symmetric ? 1 : lanes_for(problem),
                     [&](Range rows, Range cols, Index, GramTile<T> &maker, Buffer<T> &) {
                       maker.compute(rows, cols, out.block(rows, cols));
                       if (!symmetric)
                         return;
                       mirror_tile(out, rows, cols);
                       for (Index i = rows.begin; kernel.decays() && rows == cols && i < rows.end;
                            ++i)
                         out(i, i) = T(1 - kernel.offset);
                     });
}

// out = k(x, y) v. With `lower`, y is x and only entries below the diagonal count.
template <class T>
void gram_dot(const GramProblem<T> &problem, bool lower, Input<T> v, View<T> out) {
  const Index lanes = lower || out.rows * out.cols > (1 << 18) ? 1 : lanes_for(problem);
  Buffer<T> storage;
  const View<T> partial = storage.shaped((lanes - 1) * out.rows, out.cols);
  const auto sums_of = [&](Index lane) {
    return lane ? partial.take_rows({(lane - 1) * out.rows, lane * out.rows}) : out;
  };
  fill(partial, 0);
  fill(out, 0);
  for_each_gram_tile(
      problem, lower, lanes,
      [&](Range rows, Range cols, Index lane, GramTile<T> &maker, Buffer<T> &scratch) {
        const View<T> tile = scratch.shaped(rows.size(), cols.size());
        maker.compute(rows, cols, tile);
        for (Index i = 0; lower && rows == cols && i < tile.rows; ++i)
          std::fill(tile.row(i) + i, tile.row(i) + tile.cols, T(0));
        blas::gemm<T>(1, tile, v.take_rows(cols), 1, sums_of(lane).take_rows(rows));
      });
  for (Index lane = 1; lane < lanes; ++lane)
    for (Index i = 0; i < out.rows; ++i)
      for (Index j = 0; j < out.cols; ++j)
        out(i, j) += sums_of(lane)(i, j);
}

// out = exp(-gamma distances) - offset, so that one set of distances serves many bandwidths.
template <class T> void decay(Input<T> distances, double gamma, double offset, View<T> out) {
  for_each_row(out.rows, out.cols, [&](Index i) {
    loops<T>().decay(distances.row(i), out.cols, T(gamma), T(offset), out.row(i));
  });
}

// The lower triangle of out = I + scale * (k doubly centred), given the row means of k. With
// `subset`, k is first cut down to those rows and columns; without, out may be k itself.
template <class T>
void centred_ridge_system(Input<T> k, const std::int64_t *subset, const double *means, double scale,
                          View<T> out) {
  double total = 0;
  for (Index i = 0; i < out.rows; ++i)
    total += means[i] / out.rows;
  for_each_row(out.rows, out.cols, [&](Index i) {
    const T *from = k.row(subset ? subset[i] : i);
    T *to = out.row(i);
    const double shift = total - means[i];
    for (Index j = 0; j <= i; ++j)
      to[j] = T(scale * (from[subset ? subset[j] : j] - means[j] + shift));
    to[i] += 1;
  });
}
} // namespace domainshift
