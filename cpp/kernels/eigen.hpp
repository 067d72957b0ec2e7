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

// rows = rows q', for the q of `tridiagonalise`. A run of reflectors v acts as I - v' l^-1 v, where
// l is the lower triangle of v v' with the inverse scales on its diagonal.
inline void apply_reflectors(Input<double> reflectors, const double *scales, View<double> rows) {
  const Index n = reflectors.rows;
  const Blocks runs(n - 1, 192);
  Buffer<double> v_storage, l_storage, overlap_storage;
  for (Index run = runs.count - 1; run >= 0; --run) {
    const Index first = runs[run].begin, count = runs[run].size();
    const View<double> part = rows.take_cols({first + 1, n});
    const View<double> v = v_storage.shaped(count, part.cols), l = l_storage.shaped(count, count),
                       overlaps = overlap_storage.shaped(rows.rows, count);
    fill(v, 0);
    for (Index k = 0; k < count; ++k)
      if (scales[first + k] != 0)
        std::copy_n(&reflectors(first + k, first + k + 1), v.cols - k, &v(k, k));
    rank_update<double>(1, v, 0, l);
    for (Index k = 0; k < count; ++k)
      l(k, k) = scales[first + k] != 0 ? 1 / scales[first + k] : 1;
    multiply<double>(1, part, v.t(), 0, overlaps);
    solve_triangular<double>(l, false, v);
    multiply<double>(-1, overlaps, v, 1, part);
  }
}

// As blas::syevd, in steps that are short enough for Ctrl-C.
inline void eigendecompose_large(View<double> a, double *values) {
  const Index n = a.rows;
  Buffer<double> storage;
  const View<double> space = storage.shaped(n + 3, n), vectors = space.take_rows({0, n});
  const blas::Tridiagonal t{space.row(n), space.row(n + 1), space.row(n + 2)};
  tridiagonalise(a, t);
  const SerialBlas scope(double(n) * n * n);
  tridiagonal_eigenvectors(t, vectors);
  apply_reflectors(a, t.reflector_scales, vectors);
  const std::vector<Index> order = ascending_order({t.diagonal, t.diagonal + n});
  for_each_row(n, n, [&](Index i) {
    values[i] = t.diagonal[order[i]];
    std::copy_n(vectors.row(order[i]), n, a.row(i));
  });
}

// Overwrites each matrix with its eigenvectors, as rows, by ascending eigenvalue. LAPACK gains
// little from its own threads, which then spin, so all but large matrices run side by side, as do
// the two stages of each that do not depend on one another.
inline void eigendecompose(std::span<const View<double>> matrices,
                           std::span<double *const> values) {
  struct Job {
    View<double> result, reflectors, inner;
    blas::Tridiagonal tridiagonal;
    Buffer<double> storage;
  };
  const auto work_of = [](View<double> a) { return 10.0 * a.rows * a.rows * a.rows; };
  double total = 0;
  for (const auto &matrix : matrices)
    total += work_of(matrix);

  std::vector<Job> jobs;
  for (Index k = 0; k < std::ssize(matrices); ++k) {
    const Index n = matrices[k].rows;
    if (n < 32 || n > 2000 || (n > 1200 && work_of(matrices[k]) > 0.7 * total)) {
      stop_if_interrupted();
      (n > 2000 ? eigendecompose_large : blas::syevd)(matrices[k], values[k]);
      continue;
    }
    Buffer<double> storage;
    const View<double> space = storage.shaped(2 * n + 2, n);
    jobs.push_back({matrices[k],
                    space.take_rows({0, n}),
                    space.take_rows({n, 2 * n}),
                    {values[k], space.row(2 * n), space.row(2 * n + 1)},
                    std::move(storage)});
  }
  std::ranges::sort(jobs, std::greater{}, [](const Job &job) { return job.result.rows; });

  const Index count = std::ssize(jobs);
  const SerialBlas scope(total);
  parallel_for(count, total, [&](Index k) {
    for (Index i = 0; i < jobs[k].result.rows; ++i)
      std::copy_n(jobs[k].result.row(i), jobs[k].result.cols, jobs[k].reflectors.row(i));
    blas::sytrd(jobs[k].reflectors, jobs[k].tridiagonal);
  });
  parallel_for(2 * count, total, [&](Index task) {
    const Job &job = jobs[task / 2];
    task % 2 ? blas::orgtr(job.reflectors, job.tridiagonal)
             : blas::stedc(job.tridiagonal, job.inner);
  });
  for (const Job &job : jobs)
    multiply<double>(1, job.inner, job.reflectors, 0, job.result);
}
} // namespace domainshift
