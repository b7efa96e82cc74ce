// Turns one safetensors file into another, a problem at a time.
#pragma once

#include "src/core/errors.hpp"
#include "tools/driver/run.hpp"
#include "tools/driver/safetensors.hpp"

#include <map>
#include <string>
#include <vector>

namespace kernels::driver {

/// One problem on a file's tensors.
struct Job {
  std::string title;
  Problem problem;
  /// From the problem's operands to names in the files.
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
  /// Inputs that are not in the file.
  Tensors given{};
  /// Codes and scales are stored as they lie on the device. This gives the order of their dims
  /// there, with the slowest first.
  std::map<std::string, std::vector<int>> orders{};
};

/// All that turns one file into another.
struct Conversion {
  /// What the jobs do, for the summary: "Quantized".
  std::string verb;
  std::vector<Job> jobs{};
  /// The tensors that go to the output as they are, each with the reason.
  std::map<std::string, std::string> copied{};
  std::map<std::string, std::string> metadata;
  /// What the summary says of the output, if anything.
  std::string caveat{};
};

/// Holds one job's tensors in memory at a time. Returns whether every result was right, and then
/// writes `output`, unless that is empty.
bool run_on_file(const Reader& input, const Conversion& conversion, const std::string& output);

/// What a job's outputs take in a file.
std::uint64_t stored_bytes(const Job& job);
void require_memory_for(const Job& job);

/// A file's tensor as it is to lie on the device.
TensorDescriptor on_device(const Entry& entry, Layout layout);

/// Calls `plan()`, and names the tensor in any refusal.
template <class Planning>
Problem planned_for(const std::string& name, const Planning& plan) {
  return detail::at_place("the tensor " + in_quotes(name), plan);
}

}  // namespace kernels::driver
