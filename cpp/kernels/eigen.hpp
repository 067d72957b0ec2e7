// Eigendecompositions of symmetric matrices.
#pragma once
#include "kernels/cholesky.hpp"
#include "kernels/tridiagonal.hpp"
#include <span>
#include <vector>

namespace domainshift {

inline constexpr Index largest_without_blas_threads = 1600;

// A matrix, the place for its eigenvalues, and room for its tridiagonal form.
struct EigenProblem {
  View<double> matrix;
  double *eigenvalues;
  std::vector<double> storage = std::vector<double>(3 * matrix.rows);

  blas::Tridiagonal tridiagonal() {
    return {storage.data(), storage.data() + matrix.rows, storage.data() + 2 * matrix.rows};
  }
};

// As blas::syr2k, in strips of rows on our threads.
inline void shared_syr2k(Input<double> v, Input<double> w, View<double> c) {
  const Blocks strips(c.rows, 128);
  parallel_for(strips.count, 2.0 * c.rows * c.rows * v.rows, [&](Index strip) {
    const Range own = strips[strip], right{own.end, c.cols};
    blas::syr2k(v.take_cols(own), w.take_cols(own), c.block(own, own));
    if (right.size() == 0)
      return;
    blas::gemm<double>(-1, v.take_cols(own).t(), w.take_cols(right), 1, c.block(own, right));
    blas::gemm<double>(-1, w.take_cols(own).t(), v.take_cols(right), 1, c.block(own, right));
  });
}

// As LAPACK's sytrd, in panels between which Ctrl-C is seen. With a worker it stays on that thread.
// The matrix-vector products are too many and too short for our loops, so without one, BLAS keeps
// its own threads where they gain more than their spinning costs afterwards.
inline void tridiagonalise(View<double> a, blas::Tridiagonal t, Worker *worker) {
  const Index n = a.rows;
  const bool shares = !worker && n <= largest_without_blas_threads;
  const SerialBlas scope(shares ? parallel_work : 0);
  Buffer<double> storage;
  for (Index first = 0; first < n && !(worker && worker->cancelled());) {
    if (!worker)
      stop_if_interrupted();
    const View<double> rest = a.block({first, n}, {first, n});
    const Index affordable = Index(2e9 / (double(rest.rows) * rest.rows));
    const Range panel{0, std::min(std::clamp<Index>(affordable, 2, 32), rest.rows)},
        after{panel.end, rest.rows};
    const View<double> w = storage.shaped(panel.size(), rest.cols);
    blas::latrd(rest, {t.diagonal + first, t.off_diagonal + first, t.reflector_scales + first}, w);
    if (after.size() > 0)
      (shares ? shared_syr2k : blas::syr2k)(rest.block(panel, after), w.take_cols(after),
                                            rest.block(after, after));
    first += panel.size();
  }
}

// A run of a reduction's reflectors v, which acts as I - v' l^-1 v. l is the lower triangle of v v'
// with the inverse scales on its diagonal.
class ReflectorRun {
public:
  void assign(Input<double> reflectors, const double *scales, Range run, Worker &worker) {
    const Index count = run.size(), first = run.begin;
    v_ = v_storage_.shaped(count, reflectors.cols - first - 1);
    fill(v_, 0);
    for (Index k = 0; k < count; ++k)
      if (scales[first + k] != 0) {
        std::copy_n(&reflectors(first + k, first + k + 1), v_.cols - k, &v_(k, k));
        v_(k, k) = 1;
      }
    const View<double> l = l_storage_.shaped(count, count);
    blas::syrk<double>(1, v_, 0, l);
    for (Index k = 0; k < count; ++k)
      l(k, k) = scales[first + k] != 0 ? 1 / scales[first + k] : 1;
    solved_ = solved_storage_.shaped(count, v_.cols);
    std::copy_n(v_.data, count * v_.cols, solved_.data);
    substitute<double>(l, false, solved_, &worker);
  }

  void apply(View<double> rows, Buffer<double> &scratch) const {
    const View<double> part = rows.take_cols({rows.cols - v_.cols, rows.cols});
    const View<double> overlaps = scratch.shaped(rows.rows, v_.rows);
    blas::gemm<double>(1, part, v_.t(), 0, overlaps);
    blas::gemm<double>(-1, overlaps, solved_, 1, part);
  }

private:
  Buffer<double> v_storage_, l_storage_, solved_storage_;
  View<double> v_, solved_;
};

// rows = rows q', for the q of a reduction. The threads prepare some runs each, and then take their
// own rows through all of those.
inline void apply_reflectors(Input<double> reflectors, const double *scales, View<double> rows) {
  constexpr Index runs_at_once = 16;
  const Index n = reflectors.rows;
  const SerialBlas scope(2.0 * rows.rows * n * n);
  const Blocks runs(n - 1, n > 2000 ? 192 : 64);
  const Index rounds = rows.rows / (512 * scope.threads()) + 1;
  const Blocks strips = Blocks::at_most(rows.rows, rounds * scope.threads());
  std::vector<ReflectorRun> prepared(std::min(runs.count, runs_at_once));
  for (Index end = runs.count; end > 0; end -= runs_at_once) {
    const Index count = std::min(end, runs_at_once);
    const double work = 2.0 * count * runs.size * (n - runs[end - count].begin);
    parallel_with_state(count, work * runs.size, [&] {
      return [&](Index k, Worker &worker) {
        prepared[k].assign(reflectors, scales, runs[end - count + k], worker);
      };
    });
    parallel_with_state(strips.count, work * rows.rows, [&] {
      return [&, scratch = Buffer<double>()](Index strip, Worker &worker) mutable {
        for (Index k = count - 1; k >= 0 && !worker.cancelled(); --k)
          prepared[k].apply(rows.take_rows(strips[strip]), scratch);
      };
    });
  }
}

// The rest of blas::syevd, in steps that are shared between the threads and short enough for
// Ctrl-C.
inline void finish_decomposition(View<double> a, blas::Tridiagonal t, double *values) {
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

// Overwrites each matrix with its eigenvectors, as rows, by ascending eigenvalue. Those for LAPACK
// run side by side, the largest first, and so do the reductions of others of like size.
inline void eigendecompose(std::span<const View<double>> matrices, std::span<double *const> values,
                           Index largest_for_lapack) {
  std::vector<EigenProblem> problems;
  for (std::size_t k = 0; k < matrices.size(); ++k)
    problems.push_back({matrices[k], values[k]});
  std::ranges::stable_sort(problems, {},
                           [](const EigenProblem &problem) { return -problem.matrix.rows; });
  const auto is_for_lapack = [&](const EigenProblem &problem) {
    return problem.matrix.rows <= largest_for_lapack;
  };
  const auto work_of = [](const EigenProblem &problem) {
    return 10 * std::pow(double(problem.matrix.rows), 3);
  };
  double work = 0;
  for (const EigenProblem &problem : problems)
    work += work_of(problem);
  std::vector<EigenProblem *> side_by_side;
  for (EigenProblem &problem : problems) {
    const bool is_alone =
        problem.matrix.rows > largest_without_blas_threads || work_of(problem) > 0.75 * work;
    if (is_alone && !is_for_lapack(problem)) {
      tridiagonalise(problem.matrix, problem.tridiagonal(), nullptr);
      work -= work_of(problem);
    } else {
      side_by_side.push_back(&problem);
    }
  }
  parallel_with_state(std::ssize(side_by_side), work, [&] {
    return [&](Index task, Worker &worker) {
      if (EigenProblem &problem = *side_by_side[task]; is_for_lapack(problem))
        blas::syevd(problem.matrix, problem.eigenvalues);
      else
        tridiagonalise(problem.matrix, problem.tridiagonal(), &worker);
    };
  });
  for (EigenProblem &problem : problems)
    if (!is_for_lapack(problem))
      finish_decomposition(problem.matrix, problem.tridiagonal(), problem.eigenvalues);
}
} // namespace domainshift
