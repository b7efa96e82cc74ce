// Turns one model folder into another.
#pragma once

#include "tools/driver/folder/model_folder.hpp"
#include "tools/driver/options.hpp"
#include "tools/driver/run.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace kernels::driver {

/// A weight matrix, to quantize or to restore. It goes through the device some rows at a time.
struct MatrixJob {
  std::int64_t rows = 0;
  /// The rows that share a scale.
  std::int64_t block_rows = 1;
  /// For so many of its rows. Every operand is row-major.
  std::function<Problem(std::int64_t)> problem_for;
  /// From the problem's operands to names in the folders. The first input is "x".
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
  /// Inputs that all rows share.
  Tensors given{};
  /// The name under which a quantization stores the inverse of the tensor scale, if it has one.
  std::string global_scale{};
  /// The tensors that it writes, all to the shard that has its x.
  std::map<std::string, Entry> written{};

  const std::string& name() const { return inputs.at("x"); }
};

/// Jobs that have one tensor scale, if they have any.
using JobGroup = std::vector<MatrixJob>;

struct FolderConversion {
  /// What the jobs do, for the summary: "Quantized".
  std::string verb;
  std::vector<JobGroup> groups{};
  /// The tensors that go to the output as they are, each with the reason.
  std::map<std::string, std::string> copied{};
  nlohmann::json config;
};

// These read no weights, so that every refusal is quick. They throw BadInput.
FolderConversion quantize(const Options& options, const ModelFolder& input);
FolderConversion dequantize(const Options& options, const ModelFolder& input);

/// Writes `options.output`, whole or not at all. A wrong result throws std::runtime_error.
void run_on_folder(const Options& options, const ModelFolder& input,
                   const FolderConversion& conversion);

}  // namespace kernels::driver
