#include "support/threads.hpp"
#include <chrono>
#ifdef HAS_OMP_PAUSE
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
} // namespace

void install(Host given) {
  host = given;
#ifdef HAS_OMP_PAUSE
  // GNU OpenMP hangs in a forked child unless its threads are stopped first.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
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

int SerialBlas::threads() const { return active_ ? team_size : 1; }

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
