#include "support/threads.hpp"
#include <chrono>
#include <limits>
#include <utility>
#ifndef _WIN32
#include <dlfcn.h>
#include <pthread.h>
#endif

namespace domainshift {
namespace {
using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds poll_interval{50};
// After this long without work, a core takes much longer to wake.
constexpr std::chrono::milliseconds time_to_sleep{2};

Host host;
int most_threads = std::numeric_limits<int>::max();
std::vector<OwnLimit> own_limits;
std::atomic<int> threads_in_teams{0};
thread_local int depth = 0;
thread_local int team_size = 1;
thread_local Clock::time_point last_poll, last_asked;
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
  pthread_atfork(nullptr, nullptr, [] { threads_in_teams = 0; });
#endif
}

int replace(OwnLimit limit, int count) {
  if (!limit.get)
    return reinterpret_cast<int (*)(int)>(limit.set)(count);
  const int previous = limit.get();
  reinterpret_cast<void (*)(int)>(limit.set)(count);
  return previous;
}
} // namespace

void install(Host given) {
  host = given;
  prepare_for_forks();
}

void configure_threads(int most, std::vector<OwnLimit> limits) {
  most_threads = most;
  own_limits = std::move(limits);
}

void adapt_blas_to_fork() {
  for (const OwnLimit limit : own_limits)
    if (threads_were_lost || limit.set != reinterpret_cast<void (*)()>(omp_set_num_threads))
      replace(limit, 1);
}

OwnLimitsHeld::OwnLimitsHeld() : previous_(own_limits.size()) {
  for (std::size_t k = 0; k < previous_.size(); ++k)
    previous_[k] = replace(own_limits[k], 1);
}

// Backwards, since two libraries may share a limit.
OwnLimitsHeld::~OwnLimitsHeld() {
  for (std::size_t k = previous_.size(); k-- > 0;)
    replace(own_limits[k], previous_[k]);
}

SerialBlas::SerialBlas(double work) : active_(work >= parallel_work) {
  if (!active_)
    return;
  if (depth == 0) {
    // Read first: a BLAS built on OpenMP lowers this count along with its own.
    team_size = std::min(omp_get_max_threads(), most_threads);
    own_limits_.emplace();
    host.hold_blas();
  }
  ++depth;
}

SerialBlas::~SerialBlas() {
  if (active_ && --depth == 0)
    host.release_blas();
}

int SerialBlas::threads() const { return active_ && !threads_were_lost ? team_size : 1; }

Team::Team(int wanted) : size_(1) {
  if (wanted == 1)
    return;
  int taken = threads_in_teams;
  do
    size_ = std::clamp(most_threads - taken, 1, wanted);
  while (size_ > 1 && !threads_in_teams.compare_exchange_weak(taken, taken + size_));
}

Team::~Team() {
  if (size_ > 1)
    threads_in_teams -= size_;
}

void stop_if_interrupted() {
  if (Clock::now() - last_poll > poll_interval) {
    host.throw_if_interrupted();
    last_poll = Clock::now();
  }
}

double unless_asleep(double work) {
  if (work < parallel_work)
    return work;
  const Clock::time_point now = Clock::now();
  const bool are_awake = now - std::exchange(last_asked, now) < time_to_sleep;
  return are_awake || work >= waking_work ? work : 0;
}

bool Worker::cancelled() {
  if (leader_)
    stop_if_interrupted();
  return failed_.load(std::memory_order_relaxed);
}
} // namespace domainshift
