// A plain operation of each kind, and then random values for its fields, as long as it stays valid.
#include "tests/support/random_operations.hpp"

#include "src/document/kinds.hpp"
#include "src/document/records.hpp"

#include <bit>

namespace kernels::tests {

Operation plain_operation(Random& random) {
  const Dims dims = {random.between(2, 5), random.between(1, 9), random.between(1, 70)};
  const TensorDescriptor x(random.pick({f16, bf16, f32}), dims, random_strides(random, dims));
  const TensorDescriptor floats(f32);
  const auto maybe = [&] { return random.one_in(2) ? OptionalTensor(floats) : std::nullopt; };
  const OptionalTensor saved = maybe();
  const OptionalTensor running = maybe();
  const OptionalTensor next = running ? maybe() : std::nullopt;
  const OptionalTensor frozen = saved ? std::nullopt : maybe();
  const OptionalTensor variance = maybe();
  const OptionalTensor inv_std = variance ? std::nullopt : OptionalTensor(floats);
  const OptionalTensor columns =
      random.one_in(3) ? OptionalTensor(TensorDescriptor()) : std::nullopt;
  const Activation relu{.mode = ActivationMode::relu};
  const auto format = static_cast<BlockFormat>(random.pick<int64_t>({random.between(1, 13), 7}));
  QuantizeDescriptor quantization{.format = format, .x = x};
  if (format == BlockFormat::nvfp4)
    (random.one_in(2) ? quantization.tensor_scale : quantization.computed_tensor_scale) = floats;

  switch (random.between(0, 11)) {
    case 0: return ReductionDescriptor{.mode = ReduceMode::max, .x = x, .axes = {0, -1}};
    case 1: {
      SeqTensorDescriptor sequences(x.data_type(), dims,
                                    random.pick<std::vector<int>>({{}, {1, 0, 2}}),
                                    random.pick({SeqMemory::padded, SeqMemory::packed}));
      std::vector<std::int32_t> lengths(dims[0], 1);
      lengths.back() = 0;
      if (random.one_in(2)) sequences.set_lengths(lengths);
      return SeqReductionDescriptor{.mode = ReduceMode::min, .x = sequences};
    }
    case 2:
      return BatchnormInferenceDescriptor{
          .x = x, .mean = floats, .variance = variance, .inv_std = inv_std, .activation = relu};
    case 3:
      return BatchnormTrainingDescriptor{.x = x,
                                         .saved_mean = saved,
                                         .saved_inv_std = saved,
                                         .running_mean = running,
                                         .running_variance = running,
                                         .next_running_mean = next,
                                         .next_running_variance = next};
    case 4:
      return BatchnormBackwardDescriptor{.x = x,
                                         .dy = x,
                                         .saved_mean = saved,
                                         .saved_inv_std = saved,
                                         .frozen_mean = frozen,
                                         .frozen_variance = frozen ? variance : frozen,
                                         .frozen_inv_std = frozen ? inv_std : frozen,
                                         .activation = relu};
    case 5: return BatchnormStatisticsDescriptor{.x = x};
    case 6:
      return BatchnormMergeDescriptor{.parts = {f64, {2, 3, dims[1]}},
                                      .running_mean = running,
                                      .running_variance = running,
                                      .next_running_mean = next,
                                      .next_running_variance = next};
    case 7:
      return BatchnormGradientSumsDescriptor{
          .x = x, .dy = x, .saved_mean = floats, .saved_inv_std = floats, .activation = relu};
    case 8: quantization.column_y = quantization.column_scale = columns; return quantization;
    case 9: return reverse_of(*infer(quantization));
    case 10:
      return QuantizeDescriptor{.format = BlockFormat::fp8_per_row,
                                .x = x,
                                .y = TensorDescriptor(e4m3_fnuz),
                                .max_value = 224,
                                .producer = random.pick({Producer::rms_norm, Producer::layer_norm}),
                                .weight = maybe(),
                                .residual = wanted,
                                .residual_sum = wanted};
    default:
      return QuantizeDescriptor{
          .x = x, .y = floats, .scale = floats, .block = {.size = 32}, .compute_type = f16};
  }
}

namespace {

template <class T>
void change(Random& random, T& value) {
  if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(random.between(0, std::ssize(detail::names_of(value)) - 1));
  } else if constexpr (std::is_same_v<T, bool>) {
    value = !value;
  } else if constexpr (std::is_integral_v<T>) {
    value =
        random.pick<T>({static_cast<T>(random.between(-2, 2)), 16, static_cast<T>(random.bits())});
  } else if constexpr (std::is_floating_point_v<T>) {
    // The last is the one float whose shortest decimal, read as a double, rounds to another.
    value = random.pick<T>({0, static_cast<T>(random.uniform()), static_cast<T>(inf),
                            static_cast<T>(-inf), std::numeric_limits<T>::max(),
                            std::bit_cast<float>(static_cast<std::uint32_t>(random.bits())),
                            7.038531e-26F});
  } else if constexpr (std::is_same_v<T, std::string>) {
    value =
        random.pick<std::string>({"", "conv1.bn", "größe \"x\"\r\n\\", std::string("a\0b\0", 4)});
  } else if constexpr (requires { value.has_value(); }) {
    if (value && random.one_in(3)) return value.reset();
    if (!value) value.emplace();
    change(random, *value);
  } else if constexpr (detail::AnyTensor<T>) {
    auto record = detail::record_of(value);
    change(random, record);
    value = tensor_of(record);
  } else if constexpr (detail::Record<T>) {
    detail::for_each_field<T>([&](const auto& field) {
      if (random.one_in(3)) change(random, value.*field.member);
    });
  } else {
    value.resize(random.between(0, 2));
    for (auto& element : value) change(random, element);
  }
}

}  // namespace

Operation random_operation(Random& random) {
  Operation operation = plain_operation(random);
  if (random.one_in(3)) operation = infer(Document{.operations = {operation}})->operations[0];
  for (int64_t left = random.between(0, 120); left > 0; --left) {
    Operation changed = operation;
    detail::edit(changed, [&]<class Descriptor>(Descriptor& descriptor, Scalars& scalars) {
      int64_t chosen =
          random.between(0, std::tuple_size_v<decltype(detail::Fields<Descriptor>::all)>);
      if (chosen == 0) change(random, scalars);
      detail::for_each_field<Descriptor>([&](const auto& field) {
        if (--chosen == 0) change(random, descriptor.*field.member);
      });
    });
    if (validate(Document{.operations = {changed}})) operation = changed;
  }
  return operation;
}

}  // namespace kernels::tests
