#include "bindings/arrays.hpp"
#include "kernels/class_posterior.hpp"
#include "kernels/ellipsoid_posterior.hpp"
#include "kernels/langevin.hpp"

namespace domainshift::bindings {
namespace {
template <class T> View<T> packed(py::handle object, Index rows = any, Index cols = any) {
  const View<T> view = matrix<T>(object, rows, cols);
  require(view.row_stride == view.cols, "expected a contiguous matrix");
  return view;
}

const std::int64_t *slots_of(py::handle object, Index steps, Index limit) {
  const auto *slots = vector<const std::int64_t>(object, steps);
  require(std::all_of(slots, slots + steps, [&](auto slot) { return slot < limit; }),
          "a slot is out of range");
  return slots;
}

// (means, precisions, quadratics, linears, constants)
EllipsoidPosterior ellipsoids_of(const py::tuple &parts, Index size) {
  const auto linears = packed<const double>(parts[3], any, size);
  require(linears.rows > 0, "expected at least one ellipsoid");
  return {vector<const double>(parts[0], size), vector<const double>(parts[1], size),
          packed<const double>(parts[2], linears.rows * size, size), linears,
          vector<const double>(parts[4], linears.rows)};
}

// (x, groups, labels, one number a group, loss), or None for no rows
void read_term(py::handle object, const ClassPosterior &model, LabelledRows &rows,
               std::vector<double> &numbers, Loss &loss) {
  if (object.is_none())
    return;
  const auto parts = object.cast<py::tuple>();
  const auto x = rows_of<float>(parts[0]);
  const auto name = parts[4].cast<std::string>();
  numbers = parts[3].cast<std::vector<double>>();
  const auto *groups = codes_or_null(parts[1], x.rows, Index(numbers.size()));
  const auto *labels = codes_or_null(parts[2], x.rows, std::max<Index>(2, model.outputs));
  require(groups && labels && x.cols == model.features, "expected labelled rows of another width");
  require(name == "log_loss" || name == "hinge" || name == "error", "unknown loss");
  loss = name == "log_loss" ? Loss::log_loss : name == "hinge" ? Loss::hinge : Loss::error;
  const py::gil_scoped_release unlocked;
  rows = LabelledRows(x, groups, labels);
}

// `steps` is (root, exact, step size, normals, thresholds, gains, slots). Returns the new step size
// and the number of full steps taken.
template <class Model>
std::pair<double, Index> advance(Model &model, View<double> points, const py::tuple &steps,
                                 py::handle kept) {
  const auto root = packed<const double>(steps[0]);
  require(root.cols > 0 && points.cols % root.cols == 0 &&
              (root.rows == 1 || root.rows == root.cols),
          "expected a preconditioner of another shape");
  const bool exact = steps[1].cast<bool>();
  double step_size = steps[2].cast<double>();
  const auto draws = packed<double>(kept, any, points.rows * points.cols);
  const auto normals = packed<const float>(steps[3], any, draws.cols);
  const Schedule schedule{normals, packed<const double>(steps[4], normals.rows, points.rows),
                          vector<const double>(steps[5], normals.rows),
                          slots_of(steps[6], normals.rows, draws.rows)};
  const py::gil_scoped_release unlocked;
  const Index taken = Langevin(model, {root}, points, exact).run(schedule, step_size, draws);
  return {step_size, taken};
}
} // namespace

void bind_sampler(py::module_ &module) {
  module.def("langevin_classes",
             [](Index outputs, double precision, py::handle fitted, py::handle limited,
                double rounding, py::handle chains, const py::tuple &steps, py::handle draws) {
               const auto points = packed<double>(chains);
               require(outputs > 0 && points.cols % outputs == 0, "expected whole outputs");
               ClassPosterior model;
               model.outputs = outputs;
               model.features = points.cols / outputs;
               model.precision = precision;
               model.rounding = rounding;
               read_term(fitted, model, model.fitted, model.weights, model.loss);
               read_term(limited, model, model.limited, model.limits, model.risk);
               return advance(model, points, steps, draws);
             });

  module.def("langevin_ellipsoids", [](const py::tuple &posterior, py::handle chains,
                                       const py::tuple &steps, py::handle draws) {
    const auto points = packed<double>(chains);
    auto model = ellipsoids_of(posterior, points.cols);
    return advance(model, points, steps, draws);
  });

  module.def("gibbs_ellipsoids", [](const py::tuple &posterior, py::handle chains, py::handle seeds,
                                    py::handle slots, py::handle kept) {
    const auto points = packed<double>(chains);
    const auto model = ellipsoids_of(posterior, points.cols);
    const auto draws = packed<double>(kept, any, points.rows * points.cols);
    const Index sweeps = py::len(slots);
    const auto *chain_seeds = vector<const std::int64_t>(seeds, points.rows);
    const auto *kept_slots = slots_of(slots, sweeps, draws.rows);
    const py::gil_scoped_release unlocked;
    model.gibbs(points, chain_seeds, kept_slots, sweeps, draws);
  });
}
} // namespace domainshift::bindings
