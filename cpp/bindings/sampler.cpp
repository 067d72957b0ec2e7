#include "bindings/arrays.hpp"

namespace domainshift::bindings {

void bind_sampler(py::module_ &) {}
} // namespace domainshift::bindings
