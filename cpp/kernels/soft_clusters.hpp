// Harmony's passes over the rows. Row i of domain b belongs to cluster k with the weight
// affinity[i, k] factor[b, k] / total[i]. Memberships are never formed: the factors go into the
// small matrices, and the totals into the rows.
#pragma once
#include "kernels/soft_minima.hpp"
#include "kernels/tile_product.hpp"
#include "support/rows.hpp"
#include "support/threads.hpp"
#include <cmath>
#include <numeric>
#include <span>

namespace domainshift {

template <class T> struct SoftClusters {
  Rows<T> x;
  const T *centre;
  // The row numbers, domain by domain, and the number of them in each domain.
  const std::int64_t *order;
  std::span<const std::int64_t> sizes;
  // The rows as corrected so far. Their angles to the clusters' unit directions set the affinities.
  View<T> corrected;
  View<const double> directions;
  double sigma;
  View<const double> factors;
  // Room for the affinities of the first rows in `order`. Those of the rest are computed each time.
  View<T> cache;
  bool cache_is_filled;

  // Widths are padded to whole vectors of any instruction set.
  static Index padded(Index width) {
    constexpr Index lanes = 64 / sizeof(T);
    return (width + lanes - 1) / lanes * lanes;
  }
  Index count() const { return directions.rows; }
  double work() const { return double(x.rows) * count() * (2 * x.cols + work_per_value); }
};

// Consecutive positions in `order`, all of one domain.
struct DomainRun {
  Index domain;
  Range positions;
};

// The division depends on the sizes alone, so the thread count cannot change a result.
template <class T> std::vector<DomainRun> domain_runs(const SoftClusters<T> &clusters) {
  std::vector<DomainRun> runs;
  Index first = 0;
  for (Index domain = 0; domain < std::ssize(clusters.sizes); first += clusters.sizes[domain++]) {
    const Blocks blocks(clusters.sizes[domain], std::max<Index>(1024, clusters.x.rows / 128));
    for (Index b = 0; b < blocks.count; ++b)
      runs.push_back({domain, {first + blocks[b].begin, first + blocks[b].end}});
  }
  return runs;
}

// out = or += a b, for a b with contiguous rows of whole vectors.
template <class T> void padded_product(Input<T> a, Input<T> b, bool accumulate, View<T> out) {
  for (Index i = 0; i < a.rows; i += strip_height)
    loops<T>().strip_products(strip_of(a, i, 0).data(), a.col_stride,
                              std::min<Index>(strip_height, a.rows - i), a.cols, b.data,
                              b.row_stride, b.cols, accumulate, out.row(i), out.row_stride);
}

// The memberships of a few rows at a time. Each thread has one.
template <class T> class MembershipTile {
public:
  static constexpr Index height = 8 * strip_height;

  View<T> affinities;
  T inverse_totals[height];
  // Each row's affinities are divided by their largest, so that they cannot all underflow. This
  // adds up minus the logarithms of those divisors, over the run's rows that were not in the cache.
  double least_costs = 0;

  explicit MembershipTile(const SoftClusters<T> &clusters)
      : c_(clusters), width_(c_.padded(c_.count())), zeros_(width_), factors_(width_) {
    std::iota(all_, all_ + height, 0);
  }

  // Calls body(row numbers) for each tile of the run, with the public members set for it.
  template <class Body> void sweep(DomainRun run, Worker &worker, Body body) {
    std::copy_n(c_.factors.row(run.domain), c_.count(), factors_.begin());
    least_costs = 0;
    for (auto [first, end] = run.positions; first < end && !worker.cancelled(); first += height) {
      const Range tile{first, std::min(end, first + height)};
      const Selection rows{c_.order + first, tile.size()};
      const bool has_room = tile.end <= c_.cache.rows;
      affinities = has_room ? c_.cache.take_rows(tile) : spare_.shaped(rows.count, width_);
      if (!has_room || !c_.cache_is_filled)
        compute_affinities(rows);
      loops<T>().row_dots(affinities.data, affinities.row_stride, rows.count, width_,
                          factors_.data(), 1, inverse_totals, 1);
      for (Index i = 0; i < rows.count; ++i)
        inverse_totals[i] = 1 / inverse_totals[i];
      body(rows);
    }
  }

  // sums += the tile's memberships, but for their factors
  void add_memberships(T *sums) const {
    loops<T>().add_combination(inverse_totals, all_, affinities.rows, affinities.data,
                               affinities.row_stride, width_, sums);
  }

private:
  const SoftClusters<T> &c_;
  const Index width_;
  std::vector<T> zeros_, factors_;
  int all_[height];
  Buffer<T> spare_, rows_, panel_storage_;
  View<T> panel_;

  void pack_directions() {
    panel_ = panel_storage_.shaped(c_.x.cols, width_);
    assign(panel_, [&](Index j, Index k) { return k < c_.count() ? c_.directions(k, j) : 0; });
  }

  void compute_affinities(Selection rows) {
    if (!panel_.data)
      pack_directions();
    const Loops<T> &loop = loops<T>();
    const View<T> z = rows_.shaped(rows.count, c_.x.cols);
    for (Index i = 0; i < rows.count; ++i)
      loop.subtract(c_.corrected.row(rows[i]), 0, 1, z.cols, c_.centre, z.row(i), 0);
    T squares[height] = {}, rates[height];
    loop.add_squared_norms(z.data, z.row_stride, z.rows, z.cols, squares);
    padded_product<T>(z, panel_, false, affinities);
    for (Index i = 0; i < rows.count; ++i) {
      T *dots = affinities.row(i);
      const T largest = largest_of(dots, c_.count());
      // A row at the centre has no direction, and is equally near to all clusters.
      const double inverse_norm = squares[i] > 0 ? 1 / std::sqrt(double(squares[i])) : 0;
      least_costs += 2 * (1 - largest * inverse_norm) / c_.sigma;
      rates[i] = T(inverse_norm / c_.sigma);
      loop.dots_to_distances(dots, width_, 2 * largest, zeros_.data(), 0);
    }
    for (Index i = 0; i < rows.count; ++i)
      loop.decay(affinities.row(i), width_, rates[i], 0, affinities.row(i));
  }
};

// Calls body(position in runs, tile, worker, scratch) for each run.
template <class T, class Body>
void for_each_run(const SoftClusters<T> &clusters, const std::vector<DomainRun> &runs, Body body) {
  parallel_with_state(std::ssize(runs), clusters.work(), [&] {
    return [&, tile = MembershipTile<T>(clusters), scratch = Buffer<T>()](
               Index r, Worker &worker) mutable { body(r, tile, worker, scratch); };
  });
}

struct ClusterCosts {
  // Sums over the rows: of `MembershipTile::least_costs`, and of minus the logarithm of the total.
  double least = 0, spread = 0;
};

// counts[b, k] = the sum of the memberships in domain b. If `sums` has rows, row b count() + k gets
// the same sum of memberships times centred rows of x, and only then is the spread computed.
template <class T>
ClusterCosts cluster_sums(const SoftClusters<T> &c, View<double> counts, View<double> sums) {
  const std::vector<DomainRun> runs = domain_runs(c);
  const Index n_runs = std::ssize(runs), count = c.count(), d = c.x.cols;
  // Each run has a block: the counts, and below them any sums, transposed.
  const Index depth = sums.rows ? 1 + d : 1;
  Buffer<T> storage;
  const View<T> partial = storage.shaped(n_runs * depth, c.padded(count));
  std::vector<ClusterCosts> costs(n_runs);
  for_each_run(c, runs, [&](Index r, MembershipTile<T> &tile, Worker &worker, Buffer<T> &scratch) {
    const View<T> own = partial.take_rows({r * depth, (r + 1) * depth});
    fill(own, 0);
    double spread = 0;
    tile.sweep(runs[r], worker, [&](Selection rows) {
      tile.add_memberships(own.row(0));
      if (!sums.rows)
        return;
      const View<T> z = scratch.shaped(rows.count, d);
      for (Index i = 0; i < rows.count; ++i)
        c.x.copy_row(rows[i], {0, d}, c.centre, z.row(i));
      for (Index i = 0; i < rows.count; ++i) {
        const T weight = tile.inverse_totals[i];
        spread += std::log(weight);
        for (Index j = 0; j < d; ++j)
          z.row(i)[j] *= weight;
      }
      padded_product<T>(z.t(), tile.affinities, true, own.take_rows({1, depth}));
    });
    costs[r] = {tile.least_costs, spread};
  });

  fill(counts, 0);
  fill(sums, 0);
  ClusterCosts total;
  for (Index r = 0; r < n_runs; ++r) {
    const Index b = runs[r].domain;
    for (Index k = 0; k < count; ++k) {
      const double factor = c.factors(b, k);
      counts(b, k) += factor * partial(r * depth, k);
      for (Index j = 1; j < depth; ++j)
        sums(b * count + k, j - 1) += factor * partial(r * depth + j, k);
    }
    total.least += costs[r].least;
    total.spread += costs[r].spread;
  }
  return total;
}

// corrected = x - memberships shifts, where row b count() + k of `shifts` serves domain b.
template <class T> void subtract_shifts(const SoftClusters<T> &c, View<const double> shifts) {
  const std::vector<DomainRun> runs = domain_runs(c);
  const Index count = c.count(), d = c.x.cols;
  for_each_run(c, runs, [&](Index r, MembershipTile<T> &tile, Worker &worker, Buffer<T> &scratch) {
    const Index b = runs[r].domain;
    const View<T> space = scratch.shaped(count + tile.height, c.padded(d));
    const View<T> scaled = space.take_rows({0, count}),
                  moves = space.take_rows({count, space.rows});
    fill(scaled, 0);
    assign(scaled.take_cols({0, d}),
           [&](Index k, Index j) { return c.factors(b, k) * shifts.row(b * count + k)[j]; });
    tile.sweep(runs[r], worker, [&](Selection rows) {
      padded_product<T>(tile.affinities.take_cols({0, count}), scaled, false, moves);
      for (Index i = 0; i < rows.count; ++i) {
        const T weight = tile.inverse_totals[i];
        for (Index j = 0; j < d; ++j)
          moves.row(i)[j] *= weight;
      }
      for (Index i = 0; i < rows.count; ++i)
        c.x.copy_row(rows[i], {0, d}, moves.row(i), c.corrected.row(rows[i]));
    });
  });
}
} // namespace domainshift
