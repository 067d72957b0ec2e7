// Metropolis sweeps over the coefficients of a linear classifier under a standard normal prior, a
// weighted loss on some rows, and a limit on the summed risk of each group of other rows.
//
// A sweep costs as much as one product with all the rows, but moves each coefficient about as far
// as a joint step could move them all together. Each keeps its direction until a move is refused
// (Gustafson 1998). The sweep ends by scaling them all, which changes no error rate.
#pragma once
#include "kernels/random.hpp"
#include "kernels/schedule.hpp"
#include "kernels/sliced_loss.hpp"
#include <numeric>

namespace domainshift {

struct ClassSweeps {
  Index outputs = 1, features = 0;
  LabelledColumns fitted, limited;
  // A margin below this multiple of the coefficients' norm could be rounding: it counts as wrong.
  double rounding = 0;

  // Each chain has a signed stride for each coefficient, and a last one for the scale's logarithm.
  Progress run(View<double> points, View<double> strides, const std::int64_t *seeds,
               const Schedule &schedule) const {
    const double work = sweep_work() * points.rows * schedule.steps;
    const SerialBlas scope(work);
    const Index teams = std::min<Index>(points.rows, scope.threads());
    std::vector<Index> taken(points.rows);
    // The chains of a team read each column together, and otherwise share nothing.
    parallel_with_state(teams, work, [&] {
      return [&](Index team, Worker &worker) {
        std::vector<Chain> chains;
        for (Index c = team; c < points.rows; c += teams)
          chains.push_back({c,
                            points.row(c),
                            strides.row(c),
                            Random(seeds[c]),
                            {fitted, outputs},
                            {limited, outputs}});
        for (Index step = 0; step < schedule.steps; ++step) {
          if (step % sweeps_between_refreshes == 0)
            refresh_logits(chains, worker);
          if (!sweep(chains, schedule.gains[step], worker))
            return;
          for (const Chain &chain : chains)
            schedule.keep(step, points, chain.index);
        }
        for (const Chain &chain : chains)
          taken[chain.index] = chain.taken;
      };
    });
    return {std::accumulate(taken.begin(), taken.end(), 0.0) / (points.rows * points.cols), work};
  }

private:
  // The count of errors is rough, so rare long moves get further than frequent short ones.
  static constexpr double wanted = 0.2;
  static constexpr Index sweeps_between_refreshes = 16;

  struct Chain {
    Index index;
    double *point, *strides;
    Random random;
    SlicedLoss fitted, limited;
    Index taken = 0;
  };

  double sweep_work() const {
    double work = 4000.0 * features;
    for (const LabelledColumns *term : {&fitted, &limited})
      work += (term->loss == Loss::log_loss ? 40 : 7) * (term->columns.sparse() ? 6 : 1) *
                  term->columns.stored() +
              12.0 * (outputs + 4) * term->size();
    return work * outputs;
  }

  bool sweep(std::vector<Chain> &chains, double gain, Worker &worker) const {
    for (Index k = 0; k < outputs; ++k) {
      for (Chain &chain : chains)
        slice(chain, k, squared_norm(chain), 1);
      for (Index j = 0; j < features; ++j) {
        if (j % 64 == 0 && worker.cancelled())
          return false;
        for (Chain &chain : chains)
          move_coefficient(chain, k * features + j, j, gain);
      }
    }
    for (Chain &chain : chains)
      move_scale(chain, gain);
    return true;
  }

  void move_coefficient(Chain &chain, Index at, Index j, double gain) const {
    const float move = float(chain.strides[at] * (0.5 + chain.random.uniform()));
    const double room = -std::log(chain.random.uniform()) - move * (chain.point[at] + move / 2.0) +
                        energy(chain.fitted.totals());
    const bool is_taken = room > 0 && energy(chain.fitted.try_move(j, move, nullptr)) < room &&
                          is_within(chain.limited.try_move(j, move, limited.numbers.data()));
    if (is_taken) {
      chain.point[at] += move;
      chain.fitted.take_move(j, move);
      chain.limited.take_move(j, move);
      ++chain.taken;
    }
    steer(chain.strides[at], is_taken, gain);
  }

  void move_scale(Chain &chain, double gain) const {
    const Index size = outputs * features;
    const double move = chain.strides[size] * (0.5 + chain.random.uniform());
    const double factor = std::exp(move), squares = squared_norm(chain);
    const double room = -std::log(chain.random.uniform()) + size * move -
                        (factor * factor - 1) * squares / 2 + energy(chain.fitted.totals());
    if (room > 0)
      slice(chain, 0, squares, factor);
    const bool is_taken =
        room > 0 && energy(chain.fitted.totals()) < room && is_within(chain.limited.totals());
    if (is_taken) {
      for (Index j = 0; j < size; ++j)
        chain.point[j] *= factor;
      chain.fitted.scale_logits(factor);
      chain.limited.scale_logits(factor);
    }
    steer(chain.strides[size], is_taken, gain);
  }

  static void steer(double &stride, bool is_taken, double gain) {
    const double size =
        gain > 0 ? std::clamp(std::abs(stride) * std::exp(gain * (is_taken - wanted)), 1e-12, 2.0)
                 : std::abs(stride);
    stride = std::copysign(size, is_taken ? stride : -stride);
  }

  void slice(Chain &chain, Index output, double squares, double factor) const {
    chain.fitted.slice(output, 0, float(factor));
    chain.limited.slice(output, float(rounding * factor * std::sqrt(squares)), float(factor));
  }

  // Sums them anew, so that the rounding of their updates cannot build up.
  void refresh_logits(std::vector<Chain> &chains, Worker &worker) const {
    for (const auto loss : {&Chain::fitted, &Chain::limited}) {
      for (Chain &chain : chains)
        (chain.*loss).clear_logits();
      for (Index at = 0; at < outputs * features && (at % 64 || !worker.cancelled()); ++at)
        for (Chain &chain : chains)
          (chain.*loss).add_to_logits(at / features, at % features, chain.point[at]);
    }
  }

  double squared_norm(const Chain &chain) const {
    return std::inner_product(chain.point, chain.point + outputs * features, chain.point, 0.0);
  }

  double energy(const std::vector<double> &totals) const {
    return std::inner_product(totals.begin(), totals.end(), fitted.numbers.begin(), 0.0);
  }

  bool is_within(const std::vector<double> &totals) const {
    return std::equal(totals.begin(), totals.end(), limited.numbers.begin(), std::less_equal<>());
  }
};
} // namespace domainshift
