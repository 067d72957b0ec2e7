// Nearest neighbours, picked from each tile of distances while it is in cache.
#pragma once
#include "kernels/gram.hpp"
#include <limits>

namespace domainshift {

// For each row of x, the rows of y with the smallest values, in order; the first wins a tie. With
// `others`, y is x and no row is its own neighbour.
template <class T>
void nearest(const GramProblem<T> &problem, bool others, View<std::int64_t> out) {
  const Index count = out.cols;
  std::vector<T> found(out.rows * count, std::numeric_limits<T>::infinity()),
      limits(out.rows, found[0]);
  fill(out, 0);
  const auto insert = [&](Index i, Index j, T distance) {
    T *best = &found[i * count];
    Index place = count - 1;
    for (; place > 0 && distance < best[place - 1]; --place)
      best[place] = best[place - 1], out(i, place) = out(i, place - 1);
    best[place] = distance, out(i, place) = j;
    limits[i] = best[count - 1];
  };
  // Transposed as in gram_dot, so that a task owns its rows of x.
  const GramProblem<T> transposed = problem.transposed();
  GramTasks<T>(transposed, GramTasks<T>::whole, 1)
      .run([&](Range of_y, Range of_x, Index, GramTile<T> &maker, Buffer<T> &scratch) {
        const View<T> tile = scratch.shaped(of_y.size(), of_x.size());
        maker.compute(of_y, of_x, tile);
        for (Index j = 0; j < tile.rows; ++j)
          for (Index k = 0;; ++k) {
            k += loops<T>().first_below(tile.row(j) + k, &limits[of_x.begin] + k, tile.cols - k);
            if (k == tile.cols)
              break;
            if (!others || of_x.begin + k != of_y.begin + j)
              insert(of_x.begin + k, of_y.begin + j, tile(j, k));
          }
      });
}
} // namespace domainshift
