// KERNELS_LOG=1 prints problems to stderr, as lines of JSON that the driver can replay.
#pragma once

#include "src/core/descriptor.hpp"

namespace kernels::detail {

/// Prints a complete descriptor, if logging is on. src/document/log.cpp defines it for each kind,
/// so that planning needs to know nothing of documents.
template <class Descriptor>
KERNELS_HIDDEN void log_planned(const Descriptor& descriptor);

}  // namespace kernels::detail
