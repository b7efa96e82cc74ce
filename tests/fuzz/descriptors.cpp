// Descriptors with anything in any field. Some of those that can be planned are also run.
#include "src/document/kinds.hpp"
#include "src/document/records.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/support/random_operations.hpp"

#include <fuzzer/FuzzedDataProvider.h>

#include <cmath>
#include <limits>

namespace kernels::fuzz {
namespace {

using Input = FuzzedDataProvider;

template <class T>
void overwrite(Input& input, T& value) {
  if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(input.ConsumeIntegralInRange(-1, 16));
  } else if constexpr (std::is_same_v<T, bool>) {
    value = !value;
  } else if constexpr (std::is_integral_v<T>) {
    // Most are small, or near a power of two.
    const int bits = input.ConsumeIntegralInRange(0, 127);
    const auto near = static_cast<std::uint64_t>(input.ConsumeIntegralInRange(-128, 127));
    value = static_cast<T>(bits == 127 ? input.ConsumeIntegral<std::uint64_t>()
                                       : near + (bits < 64 ? 0 : std::uint64_t{1} << (bits - 64)));
  } else if constexpr (std::is_floating_point_v<T>) {
    input.ConsumeData(&value, sizeof value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = input.ConsumeRandomLengthString(8);
  } else if constexpr (requires { value.has_value(); }) {
    if (input.ConsumeBool()) return value.reset();
    overwrite(input, value ? *value : value.emplace());
  } else if constexpr (detail::AnyTensor<T>) {
    auto record = detail::record_of(value);
    overwrite(input, record);
    value = tensor_of(record);
  } else if constexpr (detail::Record<T>) {
    int left =
        input.ConsumeIntegralInRange<int>(1, std::tuple_size_v<decltype(detail::Fields<T>::all)>);
    detail::for_each_field<T>([&](const auto& field) {
      if (--left == 0) overwrite(input, value.*field.member);
    });
  } else {
    if (input.ConsumeBool()) value.resize(input.ConsumeIntegralInRange(0, max_rank + 1));
    for (auto& element : value) {
      if (input.ConsumeBool()) overwrite(input, element);
    }
  }
}

/// Gives x other dims, and likewise the tensors that must agree with it.
template <class Descriptor>
void reshape(Input& input, Descriptor& d) {
  if constexpr (requires { d.x.dims(); }) {
    const Dims before = d.x.dims();
    Dims after = before;
    overwrite(input, after);
    const Layout layout = input.PickValueInArray({Layout::packed, Layout::channels_last});
    detail::for_each_tensor(d, [&](std::string_view /*name*/, TensorDescriptor& tensor) {
      const bool agrees = tensor.dims() == before;
      tensor = {tensor.data_type(), agrees ? after : Dims{}, layout};
    });
  }
}

/// The sanitizers and the guard bands are the judges. With such settings no error bound holds.
void run_if_small(const Operation& operation) {
  std::optional<tools::Problem> problem;
  try {
    problem = tools::Problem::of(infer(Document{.operations = {operation}})->operations[0]);
  } catch (const Error&) {
    return;
  }
  if (!is_small(problem->operation())) return;
  // Only execute() sees these, and in f32 it refuses them.
  for (const auto& factor : {operation.scalars().alpha, operation.scalars().beta}) {
    if (std::fabs(factor.value_or(0)) > std::numeric_limits<float>::max()) return;
  }
  const tools::Tensors inputs = tools::random_inputs(*problem);
  run(*problem, inputs);
  problem->reference(inputs);
}

void fuzz(Input input) {
  tools::Random random(input.ConsumeIntegral<std::uint16_t>());
  const bool runs = input.ConsumeIntegralInRange(0, 7) == 0;
  Operation operation = tests::plain_operation(random);
  PlanOptions options;
  while (input.remaining_bytes() > 0) {
    detail::edit(operation, [&](auto& descriptor, Scalars& scalars) {
      switch (input.ConsumeIntegralInRange(0, 11)) {
        case 0: return overwrite(input, scalars);
        case 1: return overwrite(input, options.max_workspace_bytes);
        case 2: return overwrite(input, options.blocks_may_wait);
        case 3: return overwrite(input, options.wait_limit);
        case 4:
        case 5: return reshape(input, descriptor);
        default: return overwrite(input, descriptor);
      }
    });
  }
  exercise({.operations = {operation}}, options);
  if (runs) run_if_small(operation);
}

}  // namespace
}  // namespace kernels::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kernels::fuzz::fuzz({data, size});
  return 0;
}
