#pragma once

#include <kernels/document.hpp>

namespace kernels::detail {

/// Spells out two defaults of version 1 that version 2 refuses, so that the document computes what
/// it did: an integer reduction's y had x's type, and `nvfp4` could go without a tensor scale.
void migrate_from_version_1(Document& document);

}  // namespace kernels::detail
