#include "tools/driver/stop_signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace kernels::driver {
namespace {

/// The list only grows, so that a handler can walk it on any thread at any time.
struct Removal {
  std::string path;
  const Removal* next;
};
std::atomic<const Removal*> removals = nullptr;

/// A mask would hold a signal for one thread only, and the GPU's runtime has threads of its own.
constexpr int not_held = -1;
std::atomic<int> held_signal = not_held;

void remove_and_stop(int signal) {
  int held = 0;
  if (held_signal.compare_exchange_strong(held, signal) || held != not_held) return;
  for (const Removal* each = removals; each != nullptr; each = each->next)
    unlink(each->path.c_str());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void handle_signals() {
  for (const int signal :
       {SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    // One that is ignored or handled does not end the process.
    struct sigaction present{};
    sigaction(signal, nullptr, &present);
    if (present.sa_handler == SIG_DFL) std::signal(signal, remove_and_stop);
  }
  // A limit on the size of files is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace

void remove_on_signal(const std::string& path) {
  removals = new Removal{path, removals};
  handle_signals();
}

SignalsHeld::SignalsHeld() {
  held_signal = 0;
  handle_signals();
}

SignalsHeld::~SignalsHeld() {
  if (const int signal = held_signal.exchange(not_held); signal != 0) std::raise(signal);
}

}  // namespace kernels::driver
