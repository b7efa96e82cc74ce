// Problems that were written down: in a document, in a log, or as MIOpenDriver's command line.
#pragma once

#include "tools/driver/options.hpp"

#include <string>
#include <vector>

namespace kernels::driver {

/// Returns whether every result was right. A problem that cannot be read or planned is reported,
/// and gives BadInput once the others have run.
bool replay(const Options& options);

/// From the words after "MIOpenDriver". `logged` is for a command that MIOpen itself wrote. Throws
/// BadInput.
Operation miopen_operation(std::vector<std::string> words, bool logged = false);

}  // namespace kernels::driver
