#include "support/simd.hpp"
#include <atomic>
#include <stdexcept>

namespace domainshift {
extern const InstructionSet baseline, avx2, avx512;

namespace {
std::vector<const InstructionSet *> supported() {
  std::vector<const InstructionSet *> sets{&baseline};
#ifdef HAS_X86_DISPATCH
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    sets.push_back(&avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    sets.push_back(&avx512);
#endif
  return sets;
}

std::atomic<const InstructionSet *> current{supported().back()};
} // namespace

template <> const Loops<float> &loops() { return current.load()->float32; }
template <> const Loops<double> &loops() { return current.load()->float64; }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto *set : supported())
    names.emplace_back(set->name);
  return names;
}

void use_instruction_set(const std::string &name) {
  for (const auto *set : supported())
    if (name == set->name) {
      current = set;
      return;
    }
  throw std::invalid_argument("this processor does not run " + name);
}
} // namespace domainshift
