// Hamiltonian Monte Carlo for a linear classifier, with all chains taking each leapfrog step
// together. Under a limit on errors the chains are reflected at its walls (Neal 2011), which keeps
// their energy and their volume, so that the Metropolis test stays as it is.
#pragma once
#include "kernels/class_posterior.hpp"
#include "kernels/error_walls.hpp"
#include "kernels/random.hpp"
#include "kernels/schedule.hpp"

namespace domainshift {

class Hamiltonian {
public:
  // `scales` has the posterior's rough standard deviations, the same for each output.
  Hamiltonian(ClassPosterior &model, const Walls &walls, const double *scales, View<double> points)
      : model_(model), scales_(scales), points_(points), energies_(points.rows),
        is_lost_(points.rows) {
    View<double> *views[] = {&proposals_, &momenta_, &gradients_, &velocities_};
    for (int i = 0; i < 4; ++i)
      *views[i] = buffers_[i].shaped(points.rows, points.cols);
    logits_ = row_buffers_[0].shaped(points.rows * model.outputs, walls.x.rows);
    speeds_ = row_buffers_[1].shaped(logits_.rows, logits_.cols);
    for (Index c = 0; walls.x.rows > 0 && c < points.rows; ++c) {
      const Range own{c * model.outputs, (c + 1) * model.outputs};
      billiards_.emplace_back(walls, logits_.take_rows(own), speeds_.take_rows(own));
    }
  }

  // A step is a whole trajectory. It renews part of the `momenta` from its row of `normals`, and
  // reverses them if it is refused (Horowitz 1991).
  Progress run(double &step_size, View<double> momenta, Input<float> normals, Random random,
               const Schedule &schedule) {
    const double leap_work = model_.work(points_.rows) + 200.0 * points_.rows * points_.cols;
    const SerialBlas scope(leap_work * schedule.steps);
    Progress progress;
    std::vector<double> allowed(points_.rows);
    std::vector<Index> chains;
    for (Index step = 0; step < schedule.steps; ++step) {
      // A random duration cannot fall in step with any of the posterior's periods.
      const double duration =
          std::min(mean_duration, most_leaps * step_size) * (0.6 + 0.8 * random.uniform());
      const int leaps = int(std::ceil(duration / step_size));
      const double renewed = std::sqrt(1 - persistence * persistence);
      for (Index j = 0; j < points_.rows * points_.cols; ++j) {
        momenta_.data[j] = persistence * momenta.data[j] + renewed * normals(step, j);
        momenta.data[j] = -momenta_.data[j];
      }
      start();
      for (Index c = 0; c < points_.rows; ++c)
        allowed[c] = total_energy(c) - std::log(random.uniform());
      for (int i = 0; i < leaps; ++i)
        leap(duration / leaps);
      chains.clear();
      for (Index c = 0; c < points_.rows; ++c)
        if (!is_lost_[c] && total_energy(c) < allowed[c])
          chains.push_back(c);
      // The walls were followed in single precision.
      model_.keep_feasible(proposals_, chains);
      for (const Index c : chains) {
        std::copy_n(proposals_.row(c), points_.cols, points_.row(c));
        std::copy_n(momenta_.row(c), points_.cols, momenta.row(c));
      }
      for (Index c = 0; c < points_.rows; ++c)
        schedule.keep(step, points_, c);

      const double accepted = double(chains.size()) / points_.rows;
      step_size = std::clamp(step_size * std::exp(2 * schedule.gains[step] * (accepted - wanted)),
                             1e-9, 1.0);
      progress.accepted += accepted;
      progress.work += (leaps + 2) * leap_work;
    }
    for (const Billiard &billiard : billiards_)
      progress.work += billiard.work;
    return progress;
  }

private:
  // Short trajectories lose little when refused, and their momentum carries over to the next.
  static constexpr double mean_duration = 1.2, persistence = 0.8, wanted = 0.88;
  static constexpr int most_leaps = 48;

  void start() {
    std::copy_n(points_.data, points_.rows * points_.cols, proposals_.data);
    std::fill(is_lost_.begin(), is_lost_.end(), false);
    model_.evaluate(proposals_, energies_.data(), gradients_);
    model_.limited_logits(proposals_, logits_);
    for (Billiard &billiard : billiards_)
      billiard.start();
  }

  void leap(double duration) {
    stop_if_interrupted();
    kick(duration / 2);
    for (Index c = 0; c < points_.rows; ++c)
      for (Index j = 0; j < points_.cols; ++j) {
        velocities_.row(c)[j] = scales_[j] * momenta_.row(c)[j];
        proposals_.row(c)[j] += duration * velocities_.row(c)[j];
      }
    if (!billiards_.empty()) {
      model_.limited_logits(velocities_, speeds_);
      const double work = duration * points_.cols * 8.0 * logits_.cols * points_.rows;
      parallel_with_state(points_.rows, work, [&] {
        return [&](Index c, Worker &worker) {
          is_lost_[c] = is_lost_[c] || !billiards_[c].drift(duration, scales_, proposals_.row(c),
                                                            momenta_.row(c), worker);
        };
      });
    }
    model_.evaluate(proposals_, energies_.data(), gradients_);
    kick(duration / 2);
  }

  void kick(double duration) {
    for (Index c = 0; c < points_.rows; ++c)
      for (Index j = 0; j < points_.cols; ++j)
        momenta_.row(c)[j] -= duration * scales_[j] * gradients_.row(c)[j];
  }

  double total_energy(Index c) const {
    double squares = 0;
    loops<double>().add_squared_norms(momenta_.row(c), 0, 1, momenta_.cols, &squares);
    return energies_[c] + squares / 2;
  }

  ClassPosterior &model_;
  const double *scales_;
  View<double> points_, proposals_, momenta_, gradients_, velocities_;
  View<float> logits_, speeds_;
  std::vector<double> energies_;
  std::vector<char> is_lost_;
  std::vector<Billiard> billiards_;
  Buffer<double> buffers_[4];
  Buffer<float> row_buffers_[2];
};
} // namespace domainshift
