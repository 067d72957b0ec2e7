// The Cholesky factor of a matrix of any rank, in tiles for the reasons given in cholesky.hpp.
#pragma once
#include "kernels/products.hpp"
#include <numeric>
#include <vector>

namespace domainshift {

// Swaps rows and columns i < j of a symmetric matrix that is held in its lower triangle.
template <class T> void swap_symmetric(View<T> a, Index i, Index j) {
  std::swap_ranges(a.row(i), a.row(i) + i, a.row(j));
  std::swap(a(i, i), a(j, j));
  for (Index k = i + 1; k < j; ++k)
    std::swap(a(k, i), a(j, k));
  for (Index k = j + 1; k < a.rows; ++k)
    std::swap(a(k, i), a(k, j));
}

// Takes the row of largest remaining variance until none exceeds `tolerance`, and returns how many
// it took. So many columns of `a` then hold l, where l l' is `a` with its rows in `order`.
template <class T> Index pivoted_cholesky(View<T> a, double tolerance, std::int64_t *order) {
  constexpr int panel_height = 96;
  const Index n = a.rows;
  const SerialBlas scope(double(n) * n * n / 3);
  std::iota(order, order + n, 0);
  std::vector<T> remaining(n);
  for (Index i = 0; i < n; ++i)
    remaining[i] = a(i, i);
  // The newest columns of l as rows, until they are taken off the rest of `a` all at once.
  Buffer<T> storage;
  const View<T> panel = storage.shaped(std::min<Index>(panel_height, n), n);
  int positions[panel_height];
  std::iota(positions, positions + panel_height, 0);

  for (Index first = 0, j = 0;; first = j) {
    bool is_done = false;
    for (; j < first + panel.rows; ++j) {
      const Index pivot =
          std::max_element(remaining.begin() + j, remaining.end()) - remaining.begin();
      if ((is_done = j == n || !(remaining[pivot] > tolerance)))
        break;
      if (pivot != j)
        swap_symmetric(a, j, pivot);
      std::swap(order[j], order[pivot]);
      std::swap(remaining[j], remaining[pivot]);
      T weights[panel_height], *column = panel.row(j - first);
      for (Index k = 0; k < j - first; ++k) {
        std::swap(panel(k, j), panel(k, pivot));
        weights[k] = -panel(k, j);
      }
      std::fill(column + first, column + j, T(0));
      for (Index i = j; i < n; ++i)
        column[i] = a(i, j);
      loops<T>().add_combination(weights, positions, j - first, panel.data + j, n, n - j,
                                 column + j);
      column[j] = std::sqrt(remaining[j]);
      for (Index i = j + 1; i < n; ++i) {
        column[i] /= column[j];
        remaining[i] -= column[i] * column[i];
      }
    }
    const Range taken{first, j}, rest{j, n}, height{0, taken.size()};
    fill(a.block({0, first}, taken), 0);
    copy_transposed<T>(panel.block(height, {first, n}), a.block({first, n}, taken));
    if (is_done || j == n)
      return j;
    rank_update<T>(-1, a.block(rest, taken), 1, a.block(rest, rest));
  }
}
} // namespace domainshift
