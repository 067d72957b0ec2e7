// The eigenvectors of a tridiagonal matrix, by divide and conquer (Cuppen 1981; Gu and
// Eisenstat 1995). LAPACK solves the small parts and finds the roots. Its own merges are single
// calls of cubic cost, which our threads could not share and Ctrl-C could not stop.
#pragma once
#include "kernels/products.hpp"
#include <limits>
#include <numeric>
#include <span>
#include <vector>

namespace domainshift {

// The operations that a matrix product does in the time of one division.
inline constexpr double division_work = 48;

inline std::vector<Index> ascending_order(std::span<const double> values) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Index i) { return values[i]; });
  return order;
}

// The eigenpairs of diag(poles) + rho z z', for ascending, distinct poles and no zero in z.
class RankOneProblem {
public:
  RankOneProblem(std::vector<double> poles, std::vector<double> z, double rho)
      : poles_(std::move(poles)), z_(std::move(z)), rho_(rho), size_(std::ssize(poles_)),
        nearest_(size_), offsets_(size_) {
    const double norm = std::sqrt(std::inner_product(z_.begin(), z_.end(), z_.begin(), 0.0));
    for (double &entry : z_)
      entry /= norm;
    rho_ *= norm * norm;
    if (size_ > 2) {
      find_roots();
      match_z_to_roots();
    }
  }

  // Writes eigenvector i, and returns its eigenvalue.
  double solve(Index i, double *vector) const {
    if (size_ <= 2) // for these, LAPACK gives the vector in place of the gaps
      return blas::laed4(poles_, z_.data(), rho_, i, vector);
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (Index j = 0; j < size_; ++j) {
      vector[j] = z_[j] / gap(j, i);
      squares += vector[j] * vector[j];
    }
    const double scale = 1 / std::sqrt(squares);
    for (Index j = 0; j < size_; ++j)
      vector[j] *= scale;
    return nearest_[i] + offsets_[i];
  }

private:
  // Pole j less root i. Roots are kept relative to their nearest pole, so that nothing cancels.
  double gap(Index j, Index i) const { return (poles_[j] - nearest_[i]) - offsets_[i]; }

  void find_roots() {
    parallel_with_state(size_, 100.0 * size_ * size_, [&] {
      return [&, gaps = std::vector<double>(size_)](Index i, Worker &) mutable {
        blas::laed4(poles_, z_.data(), rho_, i, gaps.data());
        const Index pole = i + (i + 1 < size_ && std::abs(gaps[i + 1]) < std::abs(gaps[i]));
        nearest_[i] = poles_[pole];
        offsets_[i] = -gaps[pole];
      };
    });
  }

  // The z for which the rounded roots are exact, which keeps the vectors orthogonal.
  void match_z_to_roots() {
    parallel_for(size_, division_work * size_ * size_, [&](Index j) {
      double product = gap(j, j);
      for (const Range others : {Range{0, j}, Range{j + 1, size_}}) {
#pragma omp simd reduction(* : product)
        for (Index i = others.begin; i < others.end; ++i)
          product *= gap(j, i) / (poles_[j] - poles_[i]);
      }
      z_[j] = std::copysign(std::sqrt(std::abs(product)), z_[j]);
    });
  }

  std::vector<double> poles_, z_;
  double rho_;
  Index size_;
  std::vector<double> nearest_, offsets_;
};

// The eigenpairs of two halves, as rows of a block-diagonal matrix, and the entry that joins them.
class Merge {
public:
  Merge(std::span<double> values, View<double> vectors, Index cut, double link)
      : values_(values), vectors_(vectors), cut_(cut), rho_(2 * std::abs(link)), z_(vectors.rows),
        reach_(vectors.rows) {
    for (Index i = 0; i < vectors.rows; ++i) {
      const double end = i < cut ? vectors(i, cut - 1) : std::copysign(1, link) * vectors(i, cut);
      z_[i] = end / std::sqrt(2.0);
      reach_[i] = i < cut ? left : right;
    }
  }

  // Overwrites the pairs with those of the whole, in no order.
  void run(Buffer<double> &scratch) {
    deflate();
    const Index n = vectors_.rows, count = std::ssize(active_);
    std::vector<double> poles, z;
    for (const Index row : active_)
      poles.push_back(values_[row]), z.push_back(z_[row]);
    const RankOneProblem problem(std::move(poles), std::move(z), rho_);

    // Grouped by the half that they reach, so that the products can skip the zeros.
    std::vector<Index> grouped(count);
    std::iota(grouped.begin(), grouped.end(), 0);
    const auto reach_of = [&](Index k) { return reach_[active_[k]]; };
    std::ranges::stable_sort(grouped, {}, reach_of);
    const Range on_left{0, count - std::ranges::count(grouped, right, reach_of)},
        on_right{std::ranges::count(grouped, left, reach_of), count};
    const View<double> basis = scratch.shaped(count, n);
    for_each_row(count, n,
                 [&](Index k) { std::copy_n(vectors_.row(active_[grouped[k]]), n, basis.row(k)); });

    Buffer<double> mix_storage, merged_storage;
    const Blocks batches(count, product_tile);
    for (Index batch = 0; batch < batches.count; ++batch) {
      const Range roots = batches[batch];
      const View<double> mix = mix_storage.shaped(roots.size(), count),
                         merged = merged_storage.shaped(roots.size(), n);
      parallel_for(mix.rows, division_work * mix.rows * count, [&](Index i) {
        values_[active_[roots.begin + i]] = problem.solve(roots.begin + i, merged.row(i));
        for (Index k = 0; k < count; ++k)
          mix(i, k) = merged(i, grouped[k]);
      });
      for (const auto &[part, half] : {std::pair{on_left, Range{0, cut_}}, {on_right, {cut_, n}}})
        multiply<double>(1, mix.take_cols(part), basis.block(part, half), 0,
                         merged.take_cols(half));
      for_each_row(mix.rows, n, [&](Index i) {
        std::copy_n(merged.row(i), n, vectors_.row(active_[roots.begin + i]));
      });
    }
  }

private:
  enum Reach { left, both, right };

  // Leaves out the pairs that the link does not change: those with no part in z, and one of any
  // two with the same value, after a rotation that gives the other their whole part.
  void deflate() {
    const auto magnitude = [](double value) { return std::abs(value); };
    const double largest = std::abs(std::ranges::max(values_, {}, magnitude));
    const double rounding =
        std::max(4 * std::numeric_limits<double>::epsilon() * std::max(largest, rho_), negligible);
    for (const Index row : ascending_order(values_)) {
      if (rho_ * std::abs(z_[row]) <= rounding)
        continue;
      if (!active_.empty() && absorb(active_.back(), row, rounding))
        active_.pop_back();
      active_.push_back(row);
    }
  }

  bool absorb(Index lower, Index upper, double rounding) {
    const double length = std::hypot(z_[lower], z_[upper]);
    const double c = z_[upper] / length, s = z_[lower] / length;
    const double gap = values_[upper] - values_[lower];
    if (std::abs(gap * c * s) > rounding)
      return false;
    double *dropped = vectors_.row(lower), *kept = vectors_.row(upper);
    for (Index j = 0; j < vectors_.cols; ++j)
      dropped[j] = c * dropped[j] - s * std::exchange(kept[j], s * dropped[j] + c * kept[j]);
    values_[lower] += s * s * gap;
    values_[upper] -= s * s * gap;
    z_[upper] = length;
    reach_[upper] = reach_[upper] == reach_[lower] ? reach_[upper] : both;
    return true;
  }

  // Beside a largest entry of 1. Squares of smaller gaps could underflow.
  static constexpr double negligible = 1e-30;

  std::span<double> values_;
  View<double> vectors_;
  Index cut_;
  double rho_;
  std::vector<double> z_;
  std::vector<Reach> reach_;
  std::vector<Index> active_;
};

// Overwrites t's diagonal with its eigenvalues, in no order, and writes its eigenvectors as rows.
inline void tridiagonal_eigenvectors(blas::Tridiagonal t, View<double> vectors) {
  const Index n = vectors.rows, largest_part = std::min<Index>(n / 2 + 1, 256);
  double unit = std::numeric_limits<double>::min();
  for (Index i = 0; i < n; ++i)
    unit = std::max({unit, std::abs(t.diagonal[i]), i + 1 < n ? std::abs(t.off_diagonal[i]) : 0});
  for (Index i = 0; i < n; ++i) {
    t.diagonal[i] /= unit;
    t.off_diagonal[i] = i + 1 < n ? t.off_diagonal[i] / unit : 0;
  }

  Index parts = 1;
  while (n > parts * largest_part)
    parts *= 2;
  const auto start = [&](Index part) { return part * n / parts; };
  for (Index part = 1; part < parts; ++part)
    for (const Index i : {start(part) - 1, start(part)})
      t.diagonal[i] -= std::abs(t.off_diagonal[start(part) - 1]);
  parallel_for(parts, 4.0 * n * largest_part * largest_part, [&](Index part) {
    const Range own{start(part), start(part + 1)};
    fill(vectors.take_rows(own), 0);
    blas::stedc({t.diagonal + own.begin, t.off_diagonal + own.begin, nullptr},
                vectors.block(own, own));
  });

  Buffer<double> scratch;
  for (Index step = 1; step < parts; step *= 2)
    for (Index part = 0; part < parts; part += 2 * step) {
      const Range whole{start(part), start(part + 2 * step)};
      const Index cut = start(part + step);
      Merge({t.diagonal + whole.begin, t.diagonal + whole.end}, vectors.block(whole, whole),
            cut - whole.begin, t.off_diagonal[cut - 1])
          .run(scratch);
    }
  for (Index i = 0; i < n; ++i)
    t.diagonal[i] *= unit;
}
} // namespace domainshift
