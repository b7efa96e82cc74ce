#include "tools/harness/random.hpp"

#include "src/batchnorm/fields.hpp"
#include "src/core/tensors.hpp"
#include "src/reduce/modes.hpp"
#include "tools/harness/visit.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace kernels::tools {
namespace {

using detail::is_integer;

/// The value at an offset, from a few draws.
using Distribution = std::function<double(Random&, int64_t offset)>;

double ordinary(Random& random, int64_t /*offset*/) { return random.normal(); }

/// Factors whose product stays in every type's range.
Distribution factors(DataType type, int64_t count, bool with_zeros) {
  const double spread = (is_integer(type) ? 0.5 : 1) / std::sqrt(static_cast<double>(count + 1));
  const double doubling = is_integer(type) ? 3 / static_cast<double>(count + 3) : 0;
  const bool has_sign = type != DataType::u8 && type != DataType::boolean;
  return [=](Random& random, int64_t /*offset*/) {
    if (with_zeros && random.one_in(8)) return 0.0;
    const double size =
        random.uniform() < doubling ? 2 : std::exp(spread * (2 * random.uniform() - 1));
    return random.one_in(2) || !has_sign ? size : -size;
  };
}

template <class Descriptor>
  requires requires(Descriptor d) { d.indices; }
Distribution distribution_for(const Descriptor& d, const Operand& operand) {
  const DataType type = operand.tensor.data_type();
  if constexpr (std::is_same_v<Descriptor, SeqReductionDescriptor>) {
    if (operand.name == "table") {
      return [table = d.x.device_table().value()](Random& /*random*/, int64_t offset) {
        return table[offset];
      };
    }
  }
  if (operand.name == "x" && detail::multiplies(d.mode)) {
    return factors(type, reduce_size_of(d, 0), d.mode == ReduceMode::mul_no_zeros);
  }
  if (!is_integer(type) || type == DataType::boolean) return ordinary;
  // An i32 needs more bits than a float has, and sums of i64 more than a double has.
  if (type == DataType::i64) {
    return [](Random& random, int64_t /*offset*/) {
      return std::ldexp(random.normal(), static_cast<int>(random.between(0, 60)));
    };
  }
  const double spread = type == DataType::i32 ? 1e8 : 50;
  const double centre = type == DataType::u8 ? 128 : 0;
  return [=](Random& random, int64_t /*offset*/) { return centre + spread * random.normal(); };
}

template <detail::BatchnormDescriptor Descriptor>
Distribution distribution_for(const Descriptor& /*d*/, const Operand& operand) {
  if (operand.name == "x") {
    return [](Random& random, int64_t /*offset*/) { return 1 + 2 * random.normal(); };
  }
  if (operand.tensor.data_type() == DataType::f64) {
    // It suits a count, a mean, a sum and M2 alike.
    return [](Random& random, int64_t /*offset*/) {
      return static_cast<double>(random.between(1, 1000));
    };
  }
  if (operand.name.ends_with("variance") || operand.name.ends_with("inv_std")) {
    return [](Random& random, int64_t /*offset*/) { return 0.5 + random.uniform(); };
  }
  return ordinary;
}

double around_one(Random& random, int64_t /*offset*/) { return std::exp2(2 * random.normal()); }

/// Neighbouring blocks get different scales.
Distribution distribution_for(const QuantizeDescriptor& /*d*/, const Operand& operand) {
  if (operand.name == "tensor_scale" || operand.name == "given_scale") return around_one;
  if (operand.name == "weight" || operand.name == "bias") return ordinary;
  return [](Random& random, int64_t offset) {
    return std::ldexp(random.normal(), static_cast<int>(Random(0, offset / 32).between(-8, 8)));
  };
}

template <class Descriptor>
Tensor random_tensor(const Descriptor& d, const Operand& operand, std::uint64_t seed) {
  constexpr int most_draws = 4;
  const Distribution distribution = distribution_for(d, operand);
  Tensor tensor(operand.tensor);
  const int64_t count = std::ssize(tensor.bytes) * 8 / bits_of(operand.tensor.data_type());
  reference::in_parallel(count, reference::grain, [&](int64_t begin, int64_t end) {
    Random random(seed, begin * most_draws);
    for (int64_t offset = begin; offset < end; ++offset)
      tensor.set(offset, distribution(random, offset));
  });
  return tensor;
}

/// Every code, with scales around 1.
Tensor random_tensor(const DequantizeDescriptor& /*d*/, const Operand& operand,
                     std::uint64_t seed) {
  Tensor tensor(operand.tensor);
  Random random(seed);
  const DataType type = operand.tensor.data_type();
  if (detail::is_float(type)) {
    const int64_t count = std::ssize(tensor.bytes) * 8 / bits_of(type);
    for (int64_t i = 0; i < count; ++i) tensor.set(i, around_one(random, i));
    return tensor;
  }
  const int one = type == DataType::e8m0 ? 127 : 0x38;
  for (std::uint8_t& byte : tensor.bytes) {
    byte = static_cast<std::uint8_t>(operand.name == "scale" ? one + random.between(-12, 8)
                                                             : random.between(0, 255));
  }
  return tensor;
}

}  // namespace

Tensors random_inputs(const Problem& problem, std::uint64_t seed) {
  Random seeds(seed);
  Tensors inputs;
  for (const Operand& operand : problem.operands()) {
    if (!operand.read) continue;
    inputs[operand.name] = with_call(problem, [&](const auto& call) {
      return random_tensor(call.descriptor(), operand, seeds.bits());
    });
  }
  if (const auto* call = problem.as<BatchnormBackwardDescriptor>();
      call != nullptr && inputs.contains("saved_mean")) {
    for (const auto& [name, statistic] :
         batch_statistics(inputs.at("x"), call->descriptor().epsilon, call->descriptor().mode)) {
      inputs[name] = Tensor(inputs.at(name).descriptor, statistic.values());
    }
  }
  return inputs;
}

Dims strides_in(const Dims& dims, const std::vector<int>& order, const Dims& gaps) {
  Dims strides(dims.size());
  int64_t stride = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    strides[*d] = stride;
    stride = stride * std::max<int64_t>(dims[*d], 1) + (gaps.empty() ? 0 : gaps[*d]);
  }
  return strides;
}

}  // namespace kernels::tools
