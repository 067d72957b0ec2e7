// Parallel loops that hold BLAS to one thread, stop on Ctrl-C and carry exceptions out.
#pragma once
#include "support/matrix.hpp"
#include <atomic>
#include <exception>
#include <omp.h>
#include <optional>
#include <vector>

namespace domainshift {

// What the embedding program does for the kernels. All are called on the calling thread.
struct Host {
  void (*throw_if_interrupted)();
  void (*hold_blas)();
  void (*release_blas)();
};
void install(Host host);

// A BLAS limit that each thread has for itself. Without `get`, `set` returns what it replaces.
struct OwnLimit {
  int (*get)();
  void (*set)();
};
// Call before any kernel runs. All loops that run at once share `most_threads`.
void configure_threads(int most_threads, std::vector<OwnLimit> own_limits);
// Call in a forked child. A BLAS whose OpenMP threads were lost would wait for them for ever, so
// this leaves it on one thread.
void adapt_blas_to_fork();

// Throws on Ctrl-C. Cheap enough to call often, but only on the thread that entered the kernel.
void stop_if_interrupted();

// Below this many floating-point operations, starting threads costs more than it saves.
inline constexpr double parallel_work = 4e6;
// The same for threads that have fallen asleep.
inline constexpr double waking_work = 4 * parallel_work;
// The operations that a core does in the time it takes to stream one value through memory.
inline constexpr double work_per_value = 16;

// The work, or 0 if it would not repay waking the threads and no call has just come before it. Only
// for a loop whose result does not depend on its threads even in rounding.
double unless_asleep(double work);

// Holds this thread's own BLAS limits at one. A BLAS on another OpenMP library than ours cannot
// tell that it is inside a parallel loop, and would start a team from each of our threads.
class OwnLimitsHeld {
public:
  OwnLimitsHeld();
  ~OwnLimitsHeld();
  OwnLimitsHeld(const OwnLimitsHeld &) = delete;

private:
  std::vector<int> previous_;
};

// Holds BLAS to one thread while `work` is large. Scopes nest; only the outermost costs anything.
class SerialBlas {
public:
  explicit SerialBlas(double work);
  ~SerialBlas();
  SerialBlas(const SerialBlas &) = delete;
  int threads() const;

private:
  bool active_;
  std::optional<OwnLimitsHeld> own_limits_;
};

// The threads of one loop: as many of those wanted as other callers' loops leave, and at least one.
class Team {
public:
  explicit Team(int wanted);
  ~Team();
  Team(const Team &) = delete;
  int size() const { return size_; }

private:
  int size_;
};

// One per thread of a loop. Long tasks ask it now and then whether to give up.
class Worker {
public:
  Worker(std::atomic<bool> &failed, bool leader) : failed_(failed), leader_(leader) {}
  bool cancelled();

private:
  std::atomic<bool> &failed_;
  bool leader_;
};

// Runs tasks 0 to count - 1. Each thread gets its own body from make_body(), so a body may keep
// scratch memory, and is called as body(task, worker).
template <class MakeBody> void parallel_with_state(Index count, double work, MakeBody make_body) {
  const SerialBlas scope(work);
  // GNU OpenMP ends and remakes threads whenever a team's size changes, so spare ones idle instead.
  const Team team(count > 1 ? scope.threads() : 1);
  std::atomic<bool> failed{false};
  std::atomic<Index> next{0};
  std::exception_ptr error;
  const auto run = [&](bool leader) {
    try {
      std::optional<OwnLimitsHeld> own_limits;
      if (!leader)
        own_limits.emplace();
      Worker worker(failed, leader && work >= parallel_work);
      auto body = make_body();
      for (Index task; !worker.cancelled() && (task = next++) < count;)
        body(task, worker);
    } catch (...) {
      if (!failed.exchange(true))
        error = std::current_exception();
    }
  };
  if (team.size() == 1) {
    run(true);
  } else {
#pragma omp parallel num_threads(team.size())
    if (omp_get_thread_num() < count)
      run(omp_get_thread_num() == 0);
  }
  if (error)
    std::rethrow_exception(error);
}

template <class Body> void parallel_for(Index count, double work, Body body) {
  parallel_with_state(count, work, [&] { return [&](Index task, Worker &) { body(task); }; });
}

// Calls body(i) for each row of a matrix whose rows are streamed through memory.
template <class Body> void for_each_row(Index rows, Index cols, Body body) {
  const Blocks blocks(rows, std::max<Index>(16, (1 << 18) / std::max<Index>(cols, 1)));
  parallel_for(blocks.count, work_per_value * rows * cols, [&](Index block) {
    for (auto [i, end] = blocks[block]; i < end; ++i)
      body(i);
  });
}
} // namespace domainshift
