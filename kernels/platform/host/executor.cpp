// Runs GPU threads as fibers, one block at a time.
//
// A wavefront runs as far as it can, up to a barrier, before the next one starts. That is the
// schedule least kind to a kernel with a missing barrier: in one of the two orders it reads stale
// data.
#include "kernels/platform/host/executor.hpp"

#include "kernels/platform/launch.hpp"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

__thread HostIndex threadIdx;
__thread HostIndex blockIdx;

namespace hip_host {
namespace {

namespace context = boost::context;

constexpr unsigned max_threads = 1024;
constexpr std::size_t stack_bytes = std::size_t{256} << 10;

constexpr int poison = 0xFF;

enum class Stop : std::uint8_t { exchange, barrier, end, diverged };

/// A thread's copies come as late as a GPU may bring them, so that one used too soon is NaN.
class Copies {
 public:
  void start(void* to, const void* from) {
    std::memset(to, poison, bytes);
    pending_.push_back({to, from, group_});
  }

  void end_group() { ++group_; }

  void await(int groups) {
    for (; !pending_.empty() && pending_.front().group < group_ - groups; pending_.pop_front()) {
      std::memcpy(pending_.front().to, pending_.front().from, bytes);
    }
  }

  bool all_awaited() const { return pending_.empty(); }

 private:
  static constexpr std::size_t bytes = 16;
  struct Copy {
    void* to;
    const void* from;
    std::int64_t group;
  };
  std::deque<Copy> pending_;
  std::int64_t group_ = 0;
};

class Executor {
 public:
  bool run_block(unsigned threads, std::size_t shared_bytes, const std::function<void()>& kernel) {
    kernel_ = &kernel;
    // Of the exact size, so that ASan sees every overrun.
    if (shared_.size() != shared_bytes) shared_ = std::vector<std::uint8_t>(shared_bytes);
    std::fill(shared_.begin(), shared_.end(), poison);
    while (threads_.size() < threads) add_thread();

    const auto width = static_cast<unsigned>(settings().wave_size);
    for (;;) {
      const Stop stop = common_stop((threads + width - 1) / width, [&](unsigned wave) {
        return run_wave(wave * width, std::min(width, threads - wave * width));
      });
      if (stop != Stop::barrier) return stop == Stop::end;
    }
  }

  void yield(Stop stop) {
    Thread& running = *running_;
    running.stop = stop;
    running.scheduler = std::move(running.scheduler).resume();
  }

  std::uint32_t exchange(std::uint32_t word, int mask) {
    // The words are double-buffered, as a lane may offer its next one before the others have read
    // this one.
    const unsigned round = round_;
    offered_[round][threadIdx.x] = word;
    yield(Stop::exchange);
    return offered_[round][threadIdx.x ^ static_cast<unsigned>(mask & (settings().wave_size - 1))];
  }

  void* shared() { return shared_.data(); }
  Copies& copies() { return running_->copies; }

  /// Drops the threads that a failed block left in the middle of its kernel.
  void reset() { threads_.clear(); }

 private:
  struct Thread {
    context::fiber scheduler;
    Stop stop = Stop::end;
    Copies copies;
    context::fiber fiber;  // Last, so that it unwinds while the rest is alive.
  };

  void add_thread() {
    threads_.emplace_back().fiber =
        context::fiber(std::allocator_arg, context::protected_fixedsize_stack(stack_bytes),
                       [this](context::fiber&& scheduler) -> context::fiber {
                         running_->scheduler = std::move(scheduler);
                         for (;;) {
                           (*kernel_)();
                           yield(copies().all_awaited() ? Stop::end : Stop::diverged);
                         }
                       });
  }

  /// Runs each of `count` parts in the set order. They must all stop for the same reason.
  template <class Run>
  static Stop common_stop(unsigned count, Run run) {
    const bool descending = settings().descending;
    const Stop first = run(descending ? count - 1 : 0);
    for (unsigned i = 1; i < count; ++i) {
      if (run(descending ? count - 1 - i : i) != first) return Stop::diverged;
    }
    return first;
  }

  Stop run_wave(unsigned first, unsigned count) {
    for (;;) {
      round_ ^= 1;
      const Stop stop = common_stop(count, [&](unsigned i) {
        threadIdx.x = first + i;
        running_ = &threads_[first + i];
        running_->fiber = std::move(running_->fiber).resume();
        return running_->stop;
      });
      if (stop != Stop::exchange) return stop;
    }
  }

  const std::function<void()>* kernel_ = nullptr;
  std::vector<std::uint8_t> shared_;
  std::deque<Thread> threads_;
  Thread* running_ = nullptr;
  unsigned round_ = 0;
  std::array<std::array<std::uint32_t, max_threads>, 2> offered_{};
};

Executor& executor() {
  thread_local const auto instance = std::make_unique<Executor>();
  return *instance;
}

std::string environment(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

Settings read_settings() {
  const std::string device = environment("KERNELS_HOST_DEVICE", "");
  const kernels::platform::AmdGpu* gpu = kernels::platform::find_amd_gpu(device);
  const std::string wave =
      environment("KERNELS_HOST_WAVE_SIZE", std::to_string(gpu != nullptr ? gpu->wave_size : 64));
  const std::string order = environment("KERNELS_HOST_ORDER", "ascending");
  const std::string units = environment("KERNELS_HOST_COMPUTE_UNITS",
                                        std::to_string(gpu != nullptr ? gpu->compute_units : 4));
  char* end = nullptr;
  const long count = std::strtol(units.c_str(), &end, 10);
  return {.gpu = gpu,
          .wave_size = wave == "32" ? 32 : 64,
          .compute_units = static_cast<int>(count),
          .descending = order == "descending",
          .valid = (gpu != nullptr || device.empty()) && (wave == "32" || wave == "64") &&
                   (order == "ascending" || order == "descending") && *end == '\0' && count >= 1 &&
                   count <= 4096};
}

}  // namespace

const Settings& settings() {
  static const Settings instance = read_settings();
  return instance;
}

bool within_limits(unsigned blocks, unsigned threads, std::size_t shared_bytes) {
  // What a kernel declares cannot be seen from here, so it counts as the most that it may be.
  const std::size_t declared = kernels::platform::max_static_shared_bytes;
  const bool fits_grid =
      settings().gpu != nullptr ? std::uint64_t{blocks} * threads < 1ULL << 32 : blocks < 1U << 31;
  return threads > 0 && threads <= max_threads && fits_grid &&
         shared_bytes + declared <= static_cast<std::size_t>(settings().shared_bytes());
}

hipError_t run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes,
                    const std::function<void()>& kernel) {
  for (unsigned i = 0; i < blocks; ++i) {
    blockIdx.x = settings().descending ? blocks - 1 - i : i;
    if (!executor().run_block(threads, shared_bytes, kernel)) {
      executor().reset();
      return hipErrorLaunchFailure;
    }
  }
  return hipSuccess;
}

int wave_size() { return settings().wave_size; }

std::uint32_t shuffle_xor(std::uint32_t word, int mask) { return executor().exchange(word, mask); }

void* dynamic_shared() { return executor().shared(); }
void copy_async(void* to, const void* from) { executor().copies().start(to, from); }
void commit_async_copies() { executor().copies().end_group(); }
void wait_async_copies(int groups) { executor().copies().await(groups); }

}  // namespace hip_host

// NOLINTNEXTLINE(bugprone-reserved-identifier): the name is HIP's
void __syncthreads() { hip_host::executor().yield(hip_host::Stop::barrier); }
