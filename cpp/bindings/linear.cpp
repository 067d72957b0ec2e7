#include "bindings/arrays.hpp"

namespace domainshift::bindings {

void bind_linear(py::module_ &) {}
} // namespace domainshift::bindings
