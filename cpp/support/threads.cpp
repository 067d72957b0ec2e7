#include "support/threads.hpp"
#include <chrono>
#ifdef __linux__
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

// GNU OpenMP hangs in a forked child unless its threads are stopped first. The call for that is
// looked up, since an older copy without it may be loaded already, as PyTorch 2.4's is.
void prepare_for_forks() {
#ifdef __linux__
  Dl_info found{};
  dladdr(reinterpret_cast<void *>(omp_get_max_threads), &found);
  void *openmp = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (dlsym(openmp, "kmp_get_blocktime")) // LLVM's sees to forks itself, and hangs if paused
    return;
  static const auto pause = reinterpret_cast<int (*)(int)>(dlsym(openmp, "omp_pause_resource_all"));
  constexpr int softly = 1;
  if (pause)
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
