// Gram matrices, stored or multiplied tile by tile.
#pragma once
#include "kernels/dense_scatter.hpp"
#include "kernels/gram_tile.hpp"
#include <numeric>

namespace domainshift {

// The division of a Gram matrix into tasks. Each takes one block of columns down one of the lanes
// that divide the rows; a triangle has a single lane.
template <class T> struct GramTasks {
  enum Part { whole, lower, upper };
  const GramProblem<T> &problem;
  Part part;
  Blocks cols, rows;
  Index lanes;

  GramTasks(const GramProblem<T> &problem, Part part, Index lanes, Index width = 0)
      : problem(problem), part(part),
        cols(problem.y.rows, width
                                 ? width
                                 : std::clamp<Index>(problem.y.rows / (part == whole ? 2 : 6), 128,
                                                     problem.by_index ? 1024 : GramTile<T>::width)),
        rows(part == whole ? Blocks(problem.x.rows, problem.by_lookup ? 2048 : 384) : cols),
        lanes(lanes) {
    if (part == whole && rows.count < lanes)
      rows = Blocks::at_most(rows.total, lanes);
    // Whole panels waste no lanes of a vector.
    if (part == whole && cols.count > 1) {
      cols.size = (cols.size + 63) / 64 * 64;
      cols.count = (cols.total + cols.size - 1) / cols.size;
    }
  }

  // Calls body(rows, cols, lane, tile maker, scratch) for each tile.
  template <class Body> void run(Body body) const {
    parallel_with_state(cols.count * lanes, problem.work(), [&] {
      return [&, maker = GramTile<T>(problem), scratch = Buffer<T>()](Index task,
                                                                      Worker &worker) mutable {
        // The longest columns of a triangle go first.
        const Index lane = task % lanes, j = part == upper ? cols.count - 1 - task : task / lanes;
        const Index first = part == lower ? j : lane * rows.count / lanes;
        const Index end = part == upper ? j + 1 : (lane + 1) * rows.count / lanes;
        for (Index i = first; i < end && !worker.cancelled(); ++i)
          body(rows[i], cols[j], lane, maker, scratch);
      };
    });
  }
};

// Lets each thread take the page faults of its own rows of a fresh output, rather than have all
// queue for the same page as they go down their columns.
template <class T> void touch_pages(View<T> out) {
  for_each_row(out.rows, out.cols, [&](Index i) { out(i, 0) = 0; });
}

// out = k(x, x) for a few long rows. Tiles would pack each row many times, so the threads divide
// the columns instead: the rows' products are the scatter matrix of the transpose.
template <class T> void wide_gram(const GramProblem<T> &problem, View<T> out) {
  const SerialBlas scope(problem.work());
  const View<const T> x = problem.x.dense;
  const auto pack = [&](Panels<T> &panels, Range columns, Range rows) {
    panels.pack_columns(columns, rows, [&](Index k) {
      const T centre = problem.centre.empty() ? 0 : problem.centre[k];
      return [column = &x(0, k), step = x.row_stride, centre](Index i) {
        return column[i * step] - centre;
      };
    });
  };
  dense_scatter<T>(x.cols, pack, out);
  std::vector<T> norms(x.rows);
  for (Index i = 0; i < x.rows; ++i)
    norms[i] = out(i, i);
  // The work allows for close pairs, whose distances are taken again from their differences.
  parallel_with_state(x.rows, problem.work(), [&] {
    GramTile<T> maker(problem);
    maker.hold_norms(norms);
    return [&, maker = std::move(maker)](Index i, Worker &) mutable {
      maker.finish_lower_row(i, out.row(i));
    };
  });
  mirror_lower(out);
}

// out = k(x, y). With `symmetric`, y is x and half of the matrix is mirrored.
template <class T> void gram(const GramProblem<T> &problem, bool symmetric, View<T> out) {
  using Tasks = GramTasks<T>;
  const Kernel &kernel = problem.kernel;
  if (symmetric && !problem.x.sparse() && !kernel.manhattan() &&
      problem.x.cols >= std::max<Index>(1024, 2 * out.rows))
    return wide_gram(problem, out);
  // If all of y stays in cache, or a wide part of it, each task takes a few rows: it packs them for
  // more columns at once, and has their fresh pages to itself.
  const Index in_cache =
      GramTile<T>::width * GramTile<T>::depth / std::max<Index>(problem.y.cols, 8);
  const bool by_rows = !symmetric && !problem.by_index && !problem.by_lookup && out.rows >= 1024 &&
                       in_cache >= std::min(out.cols, 2 * GramTile<T>::width);
  if (!by_rows)
    touch_pages(out);
  const Index fewest = out.cols <= 128 ? std::clamp<Index>(out.rows / 48, 1, 2) : 1;
  const Index lanes = symmetric ? 1 : std::max(fewest, (out.rows - 1) / (by_rows ? 384 : 2048) + 1);
  Tasks(problem, symmetric ? Tasks::lower : Tasks::whole, lanes,
        by_rows ? std::min(out.cols, in_cache) : 0)
      .run([&](Range rows, Range cols, Index, GramTile<T> &maker, Buffer<T> &) {
        maker.compute(rows, cols, out.block(rows, cols));
        if (!symmetric)
          return;
        mirror_tile(out, rows, cols);
        for (Index i = rows.begin; kernel.decays() && rows == cols && i < rows.end; ++i)
          out(i, i) = T(1 - kernel.offset);
      });
}

// out = k(x, y) v. With `lower`, y is x and only entries below the diagonal count. Tiles are made
// transposed, so that a task holds a block of x and owns its rows of the output.
template <class T>
void gram_dot(const GramProblem<T> &problem, bool lower, Input<T> v, View<T> out) {
  using Tasks = GramTasks<T>;
  // A few rows of x give the threads too few blocks, so y is divided too.
  const bool few = !lower && out.rows <= 2048 && out.rows * out.cols <= (1 << 18);
  const Index lanes =
      few ? std::clamp<Index>(v.rows / 1024, out.rows <= 128 && v.rows >= 96 ? 2 : 1, 8) : 1;
  Buffer<T> storage;
  const View<T> partial = storage.shaped((lanes - 1) * out.rows, out.cols);
  const auto sums_of = [&](Index lane) {
    return lane ? partial.take_rows({(lane - 1) * out.rows, lane * out.rows}) : out;
  };
  fill(partial, 0);
  fill(out, 0);
  const GramProblem<T> transposed = problem.transposed();
  Tasks(transposed, lower ? Tasks::upper : Tasks::whole, lanes)
      .run([&](Range of_y, Range of_x, Index lane, GramTile<T> &maker, Buffer<T> &scratch) {
        const View<T> tile = scratch.shaped(of_y.size(), of_x.size());
        maker.compute(of_y, of_x, tile);
        for (Index j = 0; lower && of_y == of_x && j < tile.rows; ++j)
          std::fill_n(tile.row(j), j + 1, T(0));
        tile_product<T>(1, tile.t(), v.take_rows(of_y), 1, sums_of(lane).take_rows(of_x));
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

// The lower triangle of out = diag(1 / weights) + scale * (k doubly centred), given the weighted
// row means of k. With `subset`, k is first cut down to those rows and columns; without, out may be
// k itself.
template <class T>
void centred_ridge_system(Input<T> k, const std::int64_t *subset, const double *means,
                          const double *weights, double scale, View<T> out) {
  const double total = std::inner_product(means, means + out.rows, weights, 0.0) /
                       std::accumulate(weights, weights + out.rows, 0.0);
  for_each_row(out.rows, out.cols, [&](Index i) {
    const T *from = k.row(subset ? subset[i] : i);
    T *to = out.row(i);
    const double shift = total - means[i];
    for (Index j = 0; j <= i; ++j)
      to[j] = T(scale * (from[subset ? subset[j] : j] - means[j] + shift));
    to[i] += T(1 / weights[i]);
  });
}
} // namespace domainshift
