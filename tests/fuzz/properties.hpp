// What must hold for any input. A refusal is fine; a crash, a hang or a contradiction is not.
#pragma once

#include <kernels/kernels.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace kernels::fuzz {

/// Takes it through validation, JSON, inference and planning.
void exercise(const Document& document, const PlanOptions& options = {});

/// Whether its kernels are quick to run on the CPU.
bool is_small(const Operation& operation);

/// Calls `body()`, which may refuse its input. Anything else that it throws is a finding.
void unless_refused(const std::function<void()>& body);

/// The path of a file in memory, which has these contents until the next call.
std::string file_with(std::string_view contents);

}  // namespace kernels::fuzz
