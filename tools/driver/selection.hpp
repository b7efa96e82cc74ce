// Which of a file's tensors a command must leave alone. Errors throw BadInput.
#pragma once

#include "tools/driver/options.hpp"
#include "tools/driver/safetensors.hpp"

#include <optional>
#include <set>
#include <string>

namespace kernels::driver {

/// The candidates that --skip names. A pattern that matches none is refused: it is a typing
/// mistake, and the tensor that it was meant for would lose its values.
std::set<std::string> skipped_names(const Options& options,
                                    const std::set<std::string>& candidates);
/// Among a file's tensors.
std::set<std::string> skipped_names(const Options& options, const Header& header);

/// A tensor whose name or type shows that some tool has quantized the model.
std::optional<std::string> quantized_tensor_in(const Header& header);

/// Refuses a file that has one. Its scales would be taken for weights.
void require_no_foreign_quantization(const std::string& path, const Header& header);

/// Whether an F16, BF16 or F32 tensor holds NaN, an infinity, or the greatest magnitude of its
/// type, which masks use for one. It reads a little at a time.
bool holds_special_values(const Reader& input, const std::string& name);

}  // namespace kernels::driver
