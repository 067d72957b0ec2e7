// The posterior of a linear classifier, with all chains together: a standard normal prior, a
// weighted loss on some rows, and a limit on the summed risk of each group of other rows. Products
// with rows are in single precision; the chains and all sums over blocks are in double.
#pragma once
#include "kernels/class_losses.hpp"
#include <numeric>

namespace domainshift {

struct ClassPosterior {
  Index outputs = 1, features = 0;

  LabelledRows fitted;
  Loss loss = Loss::log_loss;
  std::vector<double> weights; // one a group

  LabelledRows limited;
  Loss risk = Loss::error;
  std::vector<double> limits; // one a group
  // A margin below this multiple of the coefficients' norm could be rounding: it counts as wrong.
  double rounding = 0;

  double work(Index chains) const {
    return 2 * fitted.work(chains * outputs) + limited.work(chains * outputs);
  }

  void evaluate(Input<double> points, double *energies, View<double> gradients) {
    for (Index c = 0; c < points.rows; ++c) {
      energies[c] = squared_norm(points, c) / 2;
      for (Index j = 0; j < points.cols; ++j)
        gradients.row(c)[j] = points.row(c)[j];
    }
    if (fitted.blocks() == 0)
      return;
    fitted.use(gather(points, every_chain(points.rows)));

    const Index shares = std::min(fitted.blocks(), most_shares), height = points.rows * outputs;
    const View<float> sums = sums_.shaped(shares * height, features);
    totals_.assign(shares * points.rows, 0);
    parallel_with_state(shares, 2 * fitted.work(height), [&] {
      return [&, memory = Buffer<float>(), scratch = Buffer<float>()](Index share,
                                                                      Worker &worker) mutable {
        const View<float> sum = sums.take_rows({share * height, (share + 1) * height});
        fill(sum, 0);
        for (Index block = share; block < fitted.blocks() && !worker.cancelled(); block += shares) {
          const View<float> logits = fitted.logits(block, memory);
          for (Index c = 0; c < points.rows; ++c)
            for (const Run &run : fitted.runs(block))
              totals_[share * points.rows + c] +=
                  loss_and_slopes(loss, part(logits, c, run), run.label, weights[run.group]);
          fitted.add_weighted(block, logits, sum, scratch);
        }
      };
    });
    for (Index share = 0; share < shares; ++share) {
      loops<float>().add_to(sums.row(share * height), height * features, gradients.data);
      for (Index c = 0; c < points.rows; ++c)
        energies[c] += totals_[share * points.rows + c];
    }
  }

  // The logits of the limited rows, one row of them for each output of each chain.
  void limited_logits(Input<double> points, View<float> out) {
    limited.use(gather(points, every_chain(points.rows)));
    parallel_with_state(limited.blocks(), limited.work(out.rows), [&] {
      return [&, memory = Buffer<float>()](Index block, Worker &) mutable {
        const View<float> logits = limited.logits(block, memory);
        for (Index r = 0; r < out.rows; ++r)
          std::copy_n(logits.row(r), logits.cols, out.row(r) + block * LabelledRows::block_rows);
      };
    });
  }

  void keep_feasible(Input<double> points, std::vector<Index> &chains) {
    const Index count = Index(chains.size()), groups = Index(limits.size());
    if (count == 0 || limited.blocks() == 0)
      return;
    limited.use(gather(points, chains));
    least_margins_.resize(count);
    for (Index c = 0; c < count; ++c)
      least_margins_[c] = float(rounding * std::sqrt(squared_norm(points, chains[c])));

    const Index shares = std::min(limited.blocks(), 4 * most_shares);
    totals_.assign(shares * count * groups, 0);
    parallel_with_state(shares, limited.work(count * outputs), [&] {
      return [&, memory = Buffer<float>()](Index share, Worker &worker) mutable {
        double *totals = &totals_[share * count * groups];
        for (Index block = share; block < limited.blocks() && !worker.cancelled();
             block += shares) {
          const View<float> logits = limited.logits(block, memory);
          for (Index c = 0; c < count; ++c)
            for (const Run &run : limited.runs(block))
              totals[c * groups + run.group] += risk_of(part(logits, c, run), run.label, c);
        }
      };
    });
    for (Index share = 1; share < shares; ++share)
      for (Index j = 0; j < count * groups; ++j)
        totals_[j] += totals_[share * count * groups + j];
    Index kept = 0;
    for (Index c = 0; c < count; ++c)
      if (std::equal(limits.begin(), limits.end(), &totals_[c * groups], std::greater_equal<>()))
        chains[kept++] = chains[c];
    chains.resize(kept);
  }

private:
  static constexpr Index most_shares = 16;

  static double squared_norm(Input<double> points, Index c) {
    double sum = 0;
    loops<double>().add_squared_norms(points.row(c), 0, 1, points.cols, &sum);
    return sum;
  }

  static std::vector<Index> every_chain(Index count) {
    std::vector<Index> chains(count);
    std::iota(chains.begin(), chains.end(), 0);
    return chains;
  }

  View<float> part(View<float> logits, Index c, const Run &run) const {
    return logits.block({c * outputs, (c + 1) * outputs}, run.rows);
  }

  double risk_of(View<float> logits, Index label, Index c) const {
    return risk == Loss::error ? count_errors(logits, label, least_margins_[c])
                               : loss_and_slopes(risk, logits, label, 1);
  }

  View<float> gather(Input<double> points, const std::vector<Index> &chains) {
    const View<float> out = coefficients_.shaped(Index(chains.size()) * outputs, features);
    for (Index c = 0; c < Index(chains.size()); ++c)
      std::copy_n(points.row(chains[c]), points.cols, out.row(c * outputs));
    return out;
  }

  Buffer<float> coefficients_, sums_;
  std::vector<double> totals_;
  std::vector<float> least_margins_;
};
} // namespace domainshift
