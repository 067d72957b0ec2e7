// Eigendecompositions of symmetric matrices.
#pragma once
#include "kernels/cholesky.hpp"
#include "kernels/tridiagonal.hpp"
#include <span>
#include <vector>

namespace domainshift {

// As LAPACK's sytrd, in panels between which Ctrl-C is seen. Its matrix-vector products are too
// many and too short for our loops, so BLAS keeps its own threads where they gain more than their
// spinning costs afterwards.
inline void tridiagonalise(View<double> a, blas::Tridiagonal t) {
  const Index n = a.rows;
  const SerialBlas scope(n > 1600 ? 0 : parallel_work);
  for (Index first = 0; first < n;) {
    stop_if_interrupted();
    const Range rest{first, n};
    const Index affordable = Index(2e9 / (double(rest.size()) * rest.size()));
    const Index count = std::min(std::clamp<Index>(affordable, 2, 32), rest.size());
    blas::sytrd_panel(a.block(rest, rest), count,
                      {t.diagonal + first, t.off_diagonal + first, t.reflector_scales + first});
    first += count;
  }
}

// rows = rows q', for the q of a reduction. A run of reflectors v acts as I - v' l^-1 v, where
// l is the lower triangle of v v' with the inverse scales on its diagonal.
inline void apply_reflectors(Input<double> reflectors, const double *scales, View<double> rows) {
  const Index n = reflectors.rows;
  const Blocks runs(n - 1, n > 2000 ? 192 : 64);
  Buffer<double> v_storage, l_storage, overlap_storage;
  for (Index run = runs.count - 1; run >= 0; --run) {
    const Index first = runs[run].begin, count = runs[run].size();
    const View<double> part = rows.take_cols({first + 1, n});
    const View<double> v = v_storage.shaped(count, part.cols), l = l_storage.shaped(count, count),
                       overlaps = overlap_storage.shaped(rows.rows, count);
    fill(v, 0);
    for (Index k = 0; k < count; ++k)
      if (scales[first + k] != 0) {
        std::copy_n(&reflectors(first + k, first + k + 1), v.cols - k, &v(k, k));
        v(k, k) = 1;
      }
    rank_update<double>(1, v, 0, l);
    for (Index k = 0; k < count; ++k)
      l(k, k) = scales[first + k] != 0 ? 1 / scales[first + k] : 1;
    multiply<double>(1, part, v.t(), 0, overlaps);
    solve_triangular<double>(l, false, v);
    multiply<double>(-1, overlaps, v, 1, part);
  }
}

// As blas::syevd, in steps that are shared between the threads and short enough for Ctrl-C.
inline void eigendecompose_in_steps(View<double> a, double *values) {
  const Index n = a.rows;
  std::vector<double> reduced(3 * n);
  const blas::Tridiagonal t{&reduced[0], &reduced[n], &reduced[2 * n]};
  tridiagonalise(a, t);
  const SerialBlas scope(double(n) * n * n);
  Buffer<double> storage;
  const View<double> vectors = storage.shaped(n, n);
  tridiagonal_eigenvectors(t, vectors);
  apply_reflectors(a, t.reflector_scales, vectors);
  const std::vector<Index> order = ascending_order({t.diagonal, t.diagonal + n});
  for_each_row(n, n, [&](Index i) {
    values[i] = t.diagonal[order[i]];
    std::copy_n(vectors.row(order[i]), n, a.row(i));
  });
}

// Overwrites each matrix with its eigenvectors, as rows, by ascending eigenvalue. Those for LAPACK
// run side by side, the largest first.
inline void eigendecompose(std::span<const View<double>> matrices, std::span<double *const> values,
                           Index largest_for_lapack) {
  std::vector<Index> small;
  double work = 0;
  for (Index k = 0; k < std::ssize(matrices); ++k)
    if (matrices[k].rows > largest_for_lapack) {
      eigendecompose_in_steps(matrices[k], values[k]);
    } else {
      small.push_back(k);
      work += 10 * std::pow(double(matrices[k].rows), 3);
    }
  std::ranges::stable_sort(small, {}, [&](Index k) { return -matrices[k].rows; });
  parallel_for(std::ssize(small), work,
               [&](Index task) { blas::syevd(matrices[small[task]], values[small[task]]); });
}
} // namespace domainshift
