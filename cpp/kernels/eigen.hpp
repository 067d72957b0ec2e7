// Eigendecompositions of symmetric matrices.
#pragma once
#include "kernels/products.hpp"
#include <span>
#include <vector>

namespace domainshift {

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
    if (n < 32 || n > 2500 || (n > 1200 && work_of(matrices[k]) > 0.7 * total)) {
      blas::syevd(matrices[k], values[k]);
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
