// Eigendecompositions of symmetric matrices.
#pragma once
#include "kernels/cholesky.hpp"
#include "kernels/tridiagonal.hpp"
#include <span>
#include <vector>

namespace domainshift {

// As blas::sytrd, in panels between which Ctrl-C is seen. Its matrix-vector products are too many
// and too short for our loops, so BLAS keeps its own threads.
inline void tridiagonalise(View<double> a, blas::Tridiagonal t) {
  const Index n = a.rows;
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

// Overwrites the reflectors of a reduction with the eigenvectors, in steps that are shared between
// the threads and short enough for Ctrl-C.
inline void finish_eigenvectors(View<double> a, blas::Tridiagonal t, double *values) {
  const Index n = a.rows;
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

// Overwrites each matrix with its eigenvectors, as rows, by ascending eigenvalue. LAPACK gains
// little from its own threads, which then spin, so small matrices run side by side, as do the
// reductions of all but large ones.
inline void eigendecompose(std::span<const View<double>> matrices,
                           std::span<double *const> values) {
  constexpr Index small = 200, large = 1600;
  const Index count = std::ssize(matrices);
  double total = 0;
  std::vector<double> sizes;
  std::vector<Buffer<double>> storage(count);
  std::vector<blas::Tridiagonal> reduced;
  for (Index k = 0; k < count; ++k) {
    sizes.push_back(double(matrices[k].rows));
    total += 10 * std::pow(sizes[k], 3);
    const View<double> space = storage[k].shaped(3, matrices[k].rows);
    reduced.push_back({space.row(0), space.row(1), space.row(2)});
  }

  std::vector<Index> together;
  for (const Index k : ascending_order(sizes))
    if (sizes[k] > large)
      tridiagonalise(matrices[k], reduced[k]);
    else
      together.push_back(k);
  const SerialBlas scope(total);
  parallel_for(std::ssize(together), total, [&](Index task) {
    const Index k = together.rbegin()[task];
    sizes[k] > small ? blas::sytrd(matrices[k], reduced[k]) : blas::syevd(matrices[k], values[k]);
  });
  for (Index k = 0; k < count; ++k)
    if (sizes[k] > small)
      finish_eigenvectors(matrices[k], reduced[k], values[k]);
}
} // namespace domainshift
