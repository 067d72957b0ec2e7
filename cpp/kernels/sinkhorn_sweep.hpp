// One Sinkhorn iteration in one read of the kernel: each row is scaled to its mass, and added to
// the column sums while it is in cache.
#pragma once
#include "kernels/soft_minima.hpp"

namespace domainshift {

// One side of the cost offsets[i] + other.offsets[j] - 2 rows[i].other.rows[j].
template <class T> struct TransportSide {
  Rows<T> rows;
  // The masses are above 0 and add up to 1.
  const double *masses, *offsets;
  // The weight of the KL penalty on this marginal; infinite for a constraint.
  double rho;

  std::vector<double> log_masses() const {
    std::vector<double> logs(rows.rows);
    for (Index i = 0; i < rows.rows; ++i)
      logs[i] = i > 0 && masses[i] == masses[i - 1] ? logs[i - 1] : std::log(masses[i]);
    return logs;
  }
};

// The kernel has absorbed some earlier column terms, and each of its rows holds a 1. Its first rows
// are kept in `stored`, and the others are made again in each sweep, with the same values.
template <class T> class SinkhornSweep {
public:
  SinkhornSweep(const TransportSide<T> &x, const Rows<T> &y, double epsilon, View<T> stored)
      : x_(x), y_(y), epsilon_(epsilon), stored_(stored), padded_(padded_length(y.rows)),
        strips_(x.rows, y), absorbed_(y.rows), log_masses_(x.log_masses()), least_(x.rows.rows),
        drifts_(y.rows), lanes_(strips_.lanes()),
        sums_(storage_.shaped(strips_.lanes() + 2, padded_)), scalings_(sums_.row(strips_.lanes())),
        totals_(scalings_ + padded_) {
    std::fill_n(scalings_, padded_, T(0));
  }

  // For these column terms, writes the rows' soft minima, and each column's share of the plan with
  // its logarithm. Returns the logarithm of the plan's mass.
  double operator()(const double *terms, double *minima, double *shares, double *log_shares) {
    const bool is_stale = !is_built_ || !scale_columns(terms);
    if (is_stale) {
      absorbed_.assign(terms);
      scale_columns(terms);
      is_built_ = true;
    }
    std::fill(lanes_.begin(), lanes_.end(), Lane{});
    const bool only_reads = !is_stale && stored_.rows == x_.rows.rows;
    const double work = only_reads ? work_per_value * stored_.rows * padded_ : strips_.work();
    const auto sweep_strip = [&](Range rows, Index lane, auto &maker) {
      const bool is_kept = rows.end <= stored_.rows, is_made = is_stale || !is_kept;
      const View<T> strip = is_kept ? stored_.take_rows(rows) : maker.scratch(rows);
      if (is_made)
        maker.compute(rows, strip);
      for (Index i = 0; i < strip.rows; i += group) {
        const View<T> some = strip.take_rows({i, std::min(strip.rows, i + group)});
        if (is_made)
          to_kernel(some, rows.begin + i);
        add_rows(some, rows.begin + i, lane, minima);
      }
    };
    // Each sweep starts among the rows that the last one left in cache.
    strips_.run(work, sweep_strip, goes_back_);
    goes_back_ = !goes_back_;
    const double log_mass = add_lanes(shares);
    take_logarithms(terms, minima, log_mass, shares, log_shares);
    return log_mass;
  }

private:
  static constexpr bool is_single = sizeof(T) == 4;
  // Added to every entry, so that none is subnormal, which is slow.
  static constexpr T floor = is_single ? T(1e-35) : T(1e-200);
  // While the scalings span less than exp(this), the floor is far below the next constant.
  static constexpr double widest_drift = is_single ? 36 : 150;
  static constexpr double least_share = is_single ? 1e-15 : 1e-118;
  // The rows that are read together.
  static constexpr Index group = 4;

  // Unbalanced masses can be of any size, so a lane's sums are in units of exp(level).
  struct alignas(64) Lane {
    double level = 0, mass = 0;
  };

  const TransportSide<T> x_;
  const Rows<T> y_;
  const double epsilon_;
  const View<T> stored_;
  const Index padded_;
  const ProductStrips<T> strips_;
  ColumnTerms<T> absorbed_;
  bool is_built_ = false, goes_back_ = false;
  double least_drift_ = 0;
  std::vector<double> log_masses_, least_, drifts_;
  std::vector<Lane> lanes_;
  Buffer<T> storage_;
  const View<T> sums_;
  T *scalings_, *totals_;

  // Returns whether the terms are still near enough to those absorbed.
  bool scale_columns(const double *terms) {
    for (Index j = 0; j < y_.rows; ++j)
      drifts_[j] = absorbed_[j] - terms[j];
    const double peak = largest_of(drifts_.data(), y_.rows);
    for (double &drift : drifts_)
      drift = peak - drift;
    least_drift_ = -peak;
    const bool is_near = largest_of(drifts_.data(), y_.rows) < widest_drift * epsilon_;
    loops<double>().decay(drifts_.data(), y_.rows, 1 / epsilon_, 0, drifts_.data());
    std::copy(drifts_.begin(), drifts_.end(), scalings_);
    return is_near;
  }

  void to_kernel(View<T> products, Index first) {
    for (Index i = 0; i < products.rows; ++i) {
      T *row = products.row(i);
      least_[first + i] = absorbed_.to_excess_costs(row);
      loops<T>().decay(row, y_.rows, inverse_of<T>(epsilon_), -floor, row);
    }
  }

  double log_row_mass(Index i, double minimum) const {
    return log_masses_[i] - (minimum + x_.offsets[i]) / (x_.rho + epsilon_);
  }

  void add_rows(View<const T> kernel, Index first, Index lane, double *minima) {
    auto &[level, mass] = lanes_[lane];
    T *sums = sums_.row(lane), factors[group];
    double logs[group];
    loops<T>().row_dots(kernel.data, kernel.row_stride, kernel.rows, padded_, scalings_, 1, factors,
                        1);
    for (Index k = 0, i = first; k < kernel.rows; ++k, ++i) {
      minima[i] = least_[i] + least_drift_ - epsilon_ * std::log(double(factors[k]));
      logs[k] = log_row_mass(i, minima[i]);
    }
    const double top = *std::max_element(logs, logs + kernel.rows);
    if (mass == 0) {
      level = top;
      std::fill_n(sums, padded_, T(0));
    } else if (top > level + 1) {
      const double shrink = std::exp(level - top);
      std::for_each(sums, sums + padded_, [=](T &sum) { sum *= T(shrink); });
      level = top, mass *= shrink;
    }
    for (Index k = 0; k < kernel.rows; ++k) {
      const double row_mass = logs[k] == level ? 1 : std::exp(logs[k] - level);
      factors[k] = row_mass < floor ? 0 : T(row_mass / factors[k]);
      mass += row_mass;
    }
    constexpr int places[group] = {0, 1, 2, 3};
    loops<T>().add_combination(factors, places, kernel.rows, kernel.data, kernel.row_stride,
                               padded_, sums);
  }

  double add_lanes(double *shares) {
    const double top = std::ranges::max(lanes_, {}, &Lane::level).level;
    T factors[ProductStrips<T>::most_lanes];
    int places[ProductStrips<T>::most_lanes];
    double mass = 0;
    for (int lane = 0; lane < std::ssize(lanes_); ++lane) {
      const double factor = std::exp(lanes_[lane].level - top);
      factors[lane] = T(factor), places[lane] = lane, mass += factor * lanes_[lane].mass;
    }
    std::fill_n(totals_, padded_, T(0));
    loops<T>().add_combination(factors, places, std::ssize(lanes_), sums_.data, padded_, padded_,
                               totals_);
    for (Index j = 0; j < y_.rows; ++j)
      shares[j] = double(totals_[j]) * scalings_[j] * (1 / mass);
    return top + std::log(mass);
  }

  // A column that is far from every row has a sum that the floor hides. It is summed anew, about
  // its own least cost.
  void take_logarithms(const double *terms, const double *minima, double log_mass, double *shares,
                       double *log_shares) const {
    std::vector<char> is_hidden(y_.rows);
    for (Index j = 0; j < y_.rows; ++j) {
      is_hidden[j] = shares[j] < least_share;
      log_shares[j] = std::log(shares[j]);
    }
    if (!std::ranges::count(is_hidden, 1))
      return;
    std::vector<double> row_terms(x_.rows.rows), column_minima(y_.rows);
    for (Index i = 0; i < x_.rows.rows; ++i)
      row_terms[i] = -minima[i] - epsilon_ * (log_row_mass(i, minima[i]) - log_mass);
    soft_minima<T>(y_, x_.rows, row_terms.data(), epsilon_,
                   {.minima = column_minima.data(), .wanted = is_hidden.data()});
    for (Index j = 0; j < y_.rows; ++j)
      if (is_hidden[j]) {
        log_shares[j] = std::min(-(terms[j] + column_minima[j]) / epsilon_, std::log(least_share));
        shares[j] = std::exp(log_shares[j]);
      }
  }
};
} // namespace domainshift
