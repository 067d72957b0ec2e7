#include "support/threads.hpp"
#include <chrono>
#ifndef _WIN32
#include <dlfcn.h>
#include <pthread.h>
#endif

namespace domainshift {
namespace {
using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds poll_interval{50};

Host host;
thread_local int depth = 0;
thread_local int team_size = 1;
thread_local Clock::time_point last_poll;
bool threads_were_lost = false;

// OpenMP can hang in a forked child. GNU's is cured by stopping its threads first, with a call that
// is looked up since an older copy may be loaded already, as PyTorch 2.4's is. LLVM's is not cured.
void prepare_for_forks() {
#ifndef _WIN32
  Dl_info found{};
  dladdr(reinterpret_cast<void *>(omp_get_max_threads), &found);
  void *openmp = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  static const auto pause = reinterpret_cast<int (*)(int)>(dlsym(openmp, "omp_pause_resource_all"));
  const bool is_llvm = dlsym(openmp, "kmp_get_blocktime");
  constexpr int softly = 1;
  if (pause && !is_llvm)
    pthread_atfork([] { pause(softly); }, nullptr, nullptr);
  else
    pthread_atfork(nullptr, nullptr, [] { threads_were_lost = true; });
#endif
}
} // namespace

void install(Host given) {
  host = given;
  prepare_for_forks();
}

SerialBlas::SerialBlas(double work) : active_(work >= parallel_work) {
  if (!active_)
    return;
  if (depth == 0) {
    // Read first: a BLAS built on OpenMP lowers this count along with its own.
    team_size = omp_get_max_threads();
    host.hold_blas();
  }
  ++depth;
}

SerialBlas::~SerialBlas() {
  if (active_ && --depth == 0)
    host.release_blas();
}

int SerialBlas::threads() const { return active_ && !threads_were_lost ? team_size : 1; }

void stop_if_interrupted() {
  if (Clock::now() - last_poll > poll_interval) {
    host.throw_if_interrupted();
    last_poll = Clock::now();
  }
}

bool Worker::cancelled() {
  if (leader_)
    stop_if_interrupted();
  return failed_.load(std::memory_order_relaxed);
}
} // namespace domainshift
