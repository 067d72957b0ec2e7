// The random numbers of one Markov chain.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>

namespace domainshift {

// The standard distributions differ between C++ libraries; the engine does not.
class Random {
public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  double uniform() { return (double(engine_() >> 12) + 0.5) * 0x1p-52; }

  // A standard normal number between low and high, by rejection, however far out they lie.
  double truncated_normal(double low, double high) {
    if (high <= 0 && low < high)
      return -truncated_normal(-high, -low);
    if (!(low < high))
      return low;
    if (low >= 0)
      return in_tail(low, high);
    const bool wide = high - low > 2.5;
    for (;;) {
      const double x = wide ? normal() : low + (high - low) * uniform();
      if (wide ? low <= x && x <= high : uniform() <= std::exp(-x * x / 2))
        return x;
    }
  }

private:
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  // Exponential proposals, after Robert (1995), at a rate that exceeds `low` by `lead`.
  double in_tail(double low, double high) {
    const double lead = 2 / (low + std::hypot(low, 2.0)), rate = low + lead;
    const double mass = -std::expm1(-rate * (high - low)), gap = std::max(0.0, rate - high);
    for (;;) {
      const double excess = -std::log1p(-mass * uniform()) / rate;
      if (uniform() <= std::exp((gap * gap - (excess - lead) * (excess - lead)) / 2))
        return low + excess;
    }
  }

  std::mt19937_64 engine_;
};
} // namespace domainshift
