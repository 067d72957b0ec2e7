// ComBat: the sums of each site, the shrinkage of its effects, and their removal from the rows.
#pragma once
#include "kernels/moments.hpp"
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace domainshift {

// So many columns of every site's sums or effects stay in the cache while the rows stream by.
inline constexpr Index site_columns = 1024;

template <class T> bool has_contiguous_rows(const Rows<T> &x) {
  return !x.sparse() && x.dense.col_stride == 1;
}

// As a frame has. Long runs of a few columns are prefetched, and a value from each of many is not.
template <class T> bool has_contiguous_columns(const Rows<T> &x) {
  return x.by_columns() && x.dense.row_stride == 1;
}
inline constexpr Index run_rows = 1024, run_columns = 64;

// Copies a long block down eight columns at a time. `copy_transposed`, which goes across, is
// slower.
template <class T> void turn(Input<T> block, View<T> out) {
  constexpr Index group = 8;
  Index j = 0;
  for (; j + group <= block.cols; j += group)
    for (Index i = 0; i < block.rows; ++i) {
      T values[group];
#pragma GCC unroll 8
      for (Index k = 0; k < group; ++k)
        values[k] = block(i, j + k);
      std::memcpy(out.row(i) + j, values, sizeof values);
    }
  assign(out.take_cols({j, block.cols}), [&](Index i, Index k) { return block(i, j + k); });
}

// origins[g] = the first value of each column in site g that is not NaN, or else 0.
template <class T> void first_observed(const Rows<T> &x, Groups sites, View<double> origins) {
  const Blocks parts(x.cols, site_columns);
  parallel_for(parts.count, work_per_value * x.stored(), [&](Index task) {
    const Range part = parts[task];
    const View<double> origin = origins.take_cols(part);
    fill(origin, std::numeric_limits<double>::quiet_NaN());
    std::vector<bool> is_complete(sites.count);
    Buffer<T> scratch;
    for (Index i = 0, n_complete = 0; i < x.rows && n_complete < sites.count; ++i) {
      if (is_complete[sites[i]])
        continue;
      const T *row = x.tile({i, i + 1}, part, nullptr, scratch).data;
      double *found = origin.row(sites[i]);
      for (Index j = 0; j < part.size(); ++j)
        found[j] = std::isnan(found[j]) ? row[j] : found[j];
      if (std::none_of(found, found + part.size(), [](double v) { return std::isnan(v); })) {
        is_complete[sites[i]] = true;
        ++n_complete;
      }
    }
    assign(origin, [&](Index g, Index j) { return std::isnan(origin(g, j)) ? 0 : origin(g, j); });
  });
}

// With q weights a row, site g has q + 1 rows of `sums`: those of weights(i, k) times the summands
// of its rows i, and last those of the squared summands.
template <class T>
void site_sums(const Rows<T> &x, Groups sites, Input<double> origins, Input<double> weights,
               Summand summand, View<double> sums) {
  const Index q = weights.cols, size = sums.rows * sums.cols;
  // A lane has to read far more values than its own sums hold, and a power of two divides well.
  const Index wanted = std::bit_floor(std::clamp<std::size_t>(x.rows / (32 * sums.rows), 1, 32));
  const bool in_place = has_contiguous_rows(x), is_turned = has_contiguous_columns(x);
  const Blocks lanes = Blocks::at_most(x.rows, wanted),
               parts(x.cols, is_turned ? run_columns : site_columns);
  Buffer<double> storage;
  const View<double> later = storage.shaped((lanes.count - 1) * sums.rows, sums.cols);
  const auto sums_of = [&](Index lane) {
    return lane ? later.take_rows({(lane - 1) * sums.rows, lane * sums.rows}) : sums;
  };
  const double work = (work_per_value + 2 * q) * x.rows * x.cols;
  parallel_with_state(lanes.count * parts.count, work, [&] {
    return [&, scratch = Buffer<T>(), local = Buffer<double>()](Index task, Worker &w) mutable {
      const Range part = parts[task % parts.count];
      const Index width = part.size(), lane = task / parts.count;
      // Rows of whole cache lines.
      const View<double> own = local.shaped(sums.rows, (width + 7) / 8 * 8);
      fill(own, 0);
      // Rows wait for others of their site, so that its sums are loaded once for several.
      std::vector<std::int64_t> waiting(sites.count * site_rows), n_waiting(sites.count);
      Range run{};
      View<T> turned;
      const auto add_waiting = [&](Index site) {
        const Selection chosen{&waiting[site * site_rows], std::exchange(n_waiting[site], 0)};
        const auto copy = in_place || is_turned
                              ? View<const T>{}
                              : x.tile(chosen, {0, chosen.count}, part, nullptr, scratch);
        const T *rows[site_rows];
        const double *row_weights[site_rows];
        for (Index i = 0; i < chosen.count; ++i) {
          rows[i] = in_place    ? &x.dense(chosen[i], part.begin)
                    : is_turned ? turned.row(chosen[i] - run.begin)
                                : copy.row(i);
          row_weights[i] = weights.row(chosen[i]);
        }
        loops<T>().add_site_rows(summand, rows, row_weights, chosen.count, q,
                                 &origins(site, part.begin), width, own.row(site * (q + 1)),
                                 own.cols);
      };
      const Range all = lanes[lane];
      const Blocks runs(all.size(), is_turned ? run_rows : all.size());
      for (Index r = 0; r < runs.count && !w.cancelled(); ++r) {
        run = {all.begin + runs[r].begin, all.begin + runs[r].end};
        if (is_turned) {
          turned = scratch.shaped(run.size(), run_columns + 8).take_cols({0, width});
          turn<T>(x.dense.block(run, part), turned);
        }
        for (auto [i, end] = run; i < end && (i % 1024 || !w.cancelled()); ++i) {
          const Index site = sites[i];
          waiting[site * site_rows + n_waiting[site]++] = i;
          if (n_waiting[site] == site_rows)
            add_waiting(site);
        }
        for (Index site = 0; site < sites.count; ++site)
          add_waiting(site);
      }
      for (Index k = 0; k < sums.rows; ++k)
        std::copy_n(own.row(k), width, &sums_of(lane)(k, part.begin));
    };
  });
  parallel_for(sums.rows, work_per_value * size * (lanes.count - 1), [&](Index k) {
    for (Index lane = 1; lane < lanes.count; ++lane)
      loops<double>().add_to(sums_of(lane).row(k), sums.cols, sums.row(k));
  });
}

// The mean and variance of one site's estimates, over the features with at least `fewest` values.
struct Prior {
  Index count = 0;
  double mean = 0, variance = 0;

  Prior(const double *estimates, const double *counts, Index n, double fewest) {
    double total = 0, squares = 0;
    for (Index j = 0; j < n; ++j) {
      count += counts[j] >= fewest;
      total += counts[j] >= fewest ? estimates[j] : 0;
    }
    mean = total / std::max<Index>(count, 1);
    for (Index j = 0; j < n; ++j)
      squares += counts[j] >= fewest ? (estimates[j] - mean) * (estimates[j] - mean) : 0;
    variance = squares / std::max<Index>(count - 1, 1);
  }
};

// Solves the equations of Johnson, Li and Rabinovic for a few features, from delta^2 = v.
inline void shrink_together(const double *counts, Index n, Prior shift, Prior spread, double *g,
                            double *v) {
  constexpr int most_steps = 1000, steps_between_checks = 4;
  constexpr double tolerance = 1e-11, tiny = std::numeric_limits<double>::min();
  // The weight of a row beside the inverse gamma prior, 1 / (2 a - 2); 0 if that has no variance.
  const double weight =
      spread.variance / (2 * (spread.variance + spread.mean * spread.mean) + tiny);
  // delta^2 = base + reach share^2, where `share` is how far g moves towards the prior's mean.
  double base[site_columns], reach[site_columns], evidence[site_columns], before[site_columns];
  for (Index j = 0; j < n; ++j) {
    const double gap = g[j] - shift.mean, scale = 1 / (1 + weight * counts[j]);
    base[j] = scale * (spread.mean + weight * std::max(counts[j] - 1, 0.0) * v[j]);
    reach[j] = scale * weight * counts[j] * gap * gap;
    evidence[j] = counts[j] * shift.variance + tiny;
  }
  for (int step = 0; step < most_steps; step += steps_between_checks) {
    for (int k = 0; k < steps_between_checks; ++k)
      for (Index j = 0; j < n; ++j) {
        const double share = (before[j] = v[j]) / (evidence[j] + v[j]);
        v[j] = base[j] + reach[j] * share * share;
      }
    const auto is_settled = [](double a, double b) { return std::abs(a - b) <= tolerance * a; };
    if (std::equal(v, v + n, before, is_settled))
      break;
  }
  for (Index j = 0; j < n; ++j)
    g[j] += (shift.mean - g[j]) * v[j] / (evidence[j] + v[j]);
}

// Replaces each site's standardised shifts and variances by their empirical Bayes estimates. Only
// features with a count enter the priors, and a site with fewer than two of them is left as it is.
inline void shrink_sites(Input<double> counts, bool mean_only, View<double> shifts,
                         View<double> variances) {
  const Index d = counts.cols;
  parallel_for(counts.rows, 400.0 * counts.rows * d, [&](Index site) {
    const double *n = counts.row(site);
    double *g = shifts.row(site), *v = variances.row(site);
    const Prior shift(g, n, d, 1), spread(v, n, d, 2);
    if (spread.count < 2)
      return;
    if (mean_only) {
      // As in sva and neuroCombat, the site counts as one row, however large it is.
      for (Index j = 0; j < d; ++j)
        g[j] += (shift.mean - g[j]) / (std::min(n[j], 1.0) * shift.variance + 1);
      return;
    }
    for (Index j = 0; j < d; j += site_columns)
      shrink_together(n + j, std::min(site_columns, d - j), shift, spread, g + j, v + j);
  });
}

// out_i = x_i - (offsets[g] + (x_i - design_i coefficients) losses[g]), so that zeros in both leave
// a value bit for bit, and NaN stays. Returns whether x is infinite, or too large to square.
template <class T>
bool remove_site_effects(const Rows<T> &x, Groups sites, Input<double> design,
                         Input<double> coefficients, Input<double> offsets, Input<double> losses,
                         View<T> out) {
  const Blocks blocks(x.rows, std::max<Index>(64, (1 << 18) / x.cols)), parts(x.cols, site_columns);
  const bool in_place = has_contiguous_rows(x);
  std::atomic<bool> is_extreme{false};
  const double work = (work_per_value + 2 * design.cols) * x.rows * x.cols;
  parallel_for(blocks.count, work, [&](Index block) {
    Buffer<T> scratch;
    const auto remove = loops<T>().remove_site_effect;
    for (Index k = 0; k < parts.count; ++k) {
      const Range part = parts[k];
      const double *slopes = design.cols ? &coefficients(0, part.begin) : nullptr;
      for (auto [i, end] = blocks[block]; i < end; ++i) {
        const T *row = x.tile({i, i + 1}, part, nullptr, scratch).data;
        const T *ahead = in_place ? &x.dense(std::min(i + 2, end - 1), part.begin) : row;
        if (remove(row, design.row(i), design.cols, slopes, coefficients.row_stride,
                   &offsets(sites[i], part.begin), &losses(sites[i], part.begin), part.size(),
                   ahead, &out(i, part.begin)))
          is_extreme = true;
      }
    }
  });
  return is_extreme;
}

// The same for contiguous columns, with a row of `out` for each. It goes down four at a time.
template <class T>
bool remove_site_effects_by_column(const Rows<T> &x, Groups sites, Input<double> design,
                                   Input<double> coefficients, Input<double> offsets,
                                   Input<double> losses, View<T> out) {
  // A vector that every processor has.
  typedef double Pair __attribute__((vector_size(16)));
  const Index p = design.cols;
  const Blocks blocks(x.rows, 16 * run_rows),
      parts(x.cols, std::max<Index>(16, (1 << 17) / x.rows));
  std::atomic<bool> is_extreme{false};
  const double work = (work_per_value + 2 * p) * x.rows * x.cols;
  parallel_for(blocks.count * parts.count, work, [&](Index task) {
    const Range block = blocks[task / parts.count], part = parts[task % parts.count];
    std::vector<Pair> slopes(2 * p), effects(4 * sites.count);
    Pair largest{};
    for (Index j = part.begin; j < part.end; j += 4) {
      const T *from[4];
      T *to[4];
      for (Index k = 0; k < 4; ++k) {
        const Index column = std::min(j + k, part.end - 1); // the last may be done again
        from[k] = &x.dense(0, column), to[k] = out.row(column);
        for (Index term = 0; term < p; ++term)
          slopes[2 * term + k / 2][k % 2] = coefficients(term, column);
        for (Index g = 0; g < sites.count; ++g) {
          effects[4 * g + k / 2][k % 2] = offsets(g, column);
          effects[4 * g + 2 + k / 2][k % 2] = losses(g, column);
        }
      }
      for (auto [i, end] = block; i < end; ++i) {
        const Pair first{from[0][i], from[1][i]}, second{from[2][i], from[3][i]};
        Pair a = first, b = second;
        for (Index term = 0; term < p; ++term) {
          a -= design.row(i)[term] * slopes[2 * term];
          b -= design.row(i)[term] * slopes[2 * term + 1];
        }
        const Pair *own = &effects[4 * sites[i]];
        a = first - (own[0] + a * own[2]), b = second - (own[1] + b * own[3]);
        to[0][i] = T(a[0]), to[1][i] = T(a[1]), to[2][i] = T(b[0]), to[3][i] = T(b[1]);
        // A comparison with NaN is false, so a gap is passed over.
        a = first * first, b = second * second;
        largest = a > largest ? a : largest;
        largest = b > largest ? b : largest;
      }
    }
    if (std::isinf(largest[0] + largest[1]))
      is_extreme = true;
  });
  return is_extreme;
}
} // namespace domainshift
