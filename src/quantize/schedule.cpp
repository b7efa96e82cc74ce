#include "src/quantize/schedule.hpp"

#include "src/quantize/geometry.hpp"
#include "src/quantize/long_rows.hpp"
#include "src/quantize/passes.hpp"

#include <bit>
#include <optional>

namespace kernels::detail::quantize {
namespace {

struct ElementFacts {
  float max_value;
  int mantissa_bits;
};

ElementFacts facts_of(const BlockScaled& problem) {
  using enum DataType;
  const DataType type = problem.codes.data_type();
  if (type == e4m3) return {448, 3};
  if (type == e4m3_fnuz) return {240, 3};
  if (type == e5m2 || type == e5m2_fnuz) return {57344, 2};
  if (type == e2m3) return {7.5, 3};
  if (type == e3m2) return {28, 2};
  if (type == e2m1) return {6, 1};
  return {problem.has_integer_codes() ? 127 : 127.0F / 64, 6};
}

int rounding_addend(ScaleRounding rounding, const ElementFacts& element) {
  constexpr int mantissa_bits = 23;
  constexpr int mantissa_field = (1 << mantissa_bits) - 1;
  switch (rounding) {
    case ScaleRounding::rceil: return ~std::bit_cast<int>(element.max_value) & mantissa_field;
    case ScaleRounding::ceil: return mantissa_field;
    case ScaleRounding::even: return 1 << (mantissa_bits - element.mantissa_bits - 1);
    case ScaleRounding::floor: break;
  }
  return 0;
}

bool broadcasts_given(const QuantizeDescriptor& d) {
  return d.given_scale && d.given_scale->size_bytes() == sizeof(float);
}

/// The outputs over the same dims, with the descriptor's rules for their scales.
std::vector<QuantizedTensor> tensors_with_rules(const QuantizeDescriptor& d,
                                                std::span<const BlockScaled> outputs) {
  const ElementFacts element = facts_of(outputs[0]);
  std::vector<QuantizedTensor> tensors = quantized_tensors_of(outputs);
  for (QuantizedTensor& quantized : tensors) {
    Scaling& scaling = quantized.scaling;
    scaling.power_of_two = d.power_of_two_scale;
    scaling.broadcasts_given = broadcasts_given(d);
    scaling.max_value = static_cast<float>(d.max_value.value_or(element.max_value));
    if (d.amax_upper_bound) scaling.amax_upper_bound = static_cast<float>(*d.amax_upper_bound);
    scaling.rounding_addend = rounding_addend(d.rounding, element);
  }
  return tensors;
}

/// A kernel with wide loads, if one takes the problem.
std::optional<PassArgs> fast_pass(Direction direction, DataType type,
                                  const QuantizedTensor& quantized, const Tuning& tuning) {
  const bool encodes = direction == Direction::encode;
  // Rows that cross the values' own would fetch a whole sector for each element.
  if (quantized.pack_dim != 0 || (encodes && !has_blocks_within_rows(quantized.geometry))) {
    if (const auto tiles = tile_pass(direction, type, {quantized}, tuning)) return *tiles;
  }
  // A row of one short scale block would leave most of a row tile idle.
  const Dim& along = quantized.geometry.dims[quantized.pack_dim];
  if (!encodes || along.scale_block.divisor() < along.extent) {
    if (const auto rows = row_pass(direction, type, quantized, tuning)) return *rows;
  }
  if (encodes) return long_row_pass(type, quantized, tuning);
  return tile_pass(direction, type, {quantized}, tuning);
}

void add_passes(Schedule& schedule, const QuantizeDescriptor& d, const BlockScaled& problem,
                Output output, const Tuning& tuning) {
  const auto add = [&](const PassArgs& args) { schedule.passes.push_back({args, output}); };
  const DataType type = d.x.data_type();
  QuantizedTensor quantized = tensors_with_rules(d, {&problem, 1})[0];
  const auto fast_pass_at = [&](ScaleStage stage) {
    QuantizedTensor staged = quantized;
    staged.scaling.stage = stage;
    if (stage != ScaleStage::compute) staged.padding = {};
    return fast_pass(Direction::encode, type, staged, tuning);
  };

  if (d.mse_scale && quantized.scaling.type == DataType::f32) {
    add(fp8_mse_scale_pass(type, quantized, tuning));
  } else if (d.mse_scale) {
    add(nvfp4_mse_scale_pass(type, quantized));
  } else if (!d.given_scale) {
    const auto only = fast_pass_at(ScaleStage::compute);
    const auto is_tiled = [](const auto& pass) {
      return pass && std::holds_alternative<TileArgs>(*pass);
    };
    if (only && (quantized.pack_dim == 0 || is_tiled(only))) return add(*only);
    // Two passes of square tiles cost less than one whose rows cross the values' own.
    const auto first = fast_pass_at(ScaleStage::accumulate);
    if (only && !is_tiled(first)) return add(*only);
    if (first) {
      add(fill_pass(problem.scales, 0));
      add(*first);
    } else {
      const ScaleArgs general = scale_pass(type, quantized, tuning);
      if (general.quantized.scaling.stage == ScaleStage::accumulate)
        add(fill_pass(problem.scales, 0));
      add(general);
    }
  }
  const auto last = fast_pass_at(ScaleStage::load);
  add(last ? *last : element_pass(type, quantized));
}

void add_producer_passes(Schedule& schedule, const QuantizeDescriptor& d,
                         const BlockScaled& problem, const Tuning& tuning) {
  for (const LongRowArgs& args :
       producer_passes(d, tensors_with_rules(d, {&problem, 1})[0], tuning)) {
    if (args.producer.stage == MomentStage::store) {
      schedule.moments =
          schedule.workspace.reserve(static_cast<std::size_t>(args.tiling.count) * sizeof(Moments));
    }
    if (args.quantized.scaling.stage == ScaleStage::accumulate)
      schedule.passes.push_back({fill_pass(d.scale, 0)});
    schedule.passes.push_back({args});
  }
}

/// Without elements, scales are the given ones, or those of zeros.
Schedule schedule_without_elements(const QuantizeDescriptor& d) {
  Schedule schedule;
  const auto fill = [&](const OptionalTensor& scales, float value, Output output) {
    if (scales && scales->element_count() > 0)
      schedule.passes.push_back({fill_pass(*scales, value), output});
  };
  fill(d.computed_tensor_scale, min_tensor_scale, Output::tensor_scale);
  fill(d.scale, 1, Output::y);
  fill(d.column_scale, 1, Output::column_y);
  if (schedule.passes.empty()) return schedule;
  auto& last = std::get<FillArgs>(schedule.passes.back().args);
  last.has_successor = false;
  last.broadcasts_given = broadcasts_given(d);
  return schedule;
}

}  // namespace

Schedule schedule(const QuantizeDescriptor& descriptor, const platform::DeviceFacts& device) {
  const QuantizeDescriptor& d = descriptor;
  const auto tuning = tuning_for<Tuning>(device);
  if (d.x.element_count() == 0) return schedule_without_elements(d);

  const std::vector<BlockScaled> outputs = outputs_of(d);
  Schedule schedule;
  if (d.producer != Producer::none) {
    add_producer_passes(schedule, d, outputs[0], tuning);
    return schedule;
  }
  if (d.computed_tensor_scale) {
    schedule.passes.push_back(
        {fill_pass(*d.computed_tensor_scale, min_tensor_scale), Output::tensor_scale});
    schedule.passes.push_back({tensor_scale_pass(outputs[0], tuning), Output::tensor_scale});
  }
  if (outputs.size() > 1 && !d.mse_scale) {
    if (const std::optional<TileArgs> both =
            tile_pass(Direction::encode, d.x.data_type(), tensors_with_rules(d, outputs), tuning)) {
      schedule.passes.push_back({*both});
      return schedule;
    }
  }
  add_passes(schedule, d, outputs[0], Output::y, tuning);
  if (outputs.size() > 1) add_passes(schedule, d, outputs[1], Output::column_y, tuning);
  return schedule;
}

Schedule schedule(const DequantizeDescriptor& descriptor, const platform::DeviceFacts& device) {
  const BlockScaled input = input_of(descriptor);
  const auto tuning = tuning_for<Tuning>(device);
  Schedule schedule;
  if (descriptor.x.element_count() == 0) return schedule;
  QuantizedTensor quantized = quantized_tensors_of({&input, 1})[0];
  quantized.padding = {};
  quantized.scaling.max_value = facts_of(input).max_value;
  const DataType type = descriptor.y.data_type();
  const auto fast = fast_pass(Direction::decode, type, quantized, tuning);
  schedule.passes.push_back({fast ? *fast : element_pass(type, quantized)});
  return schedule;
}

}  // namespace kernels::detail::quantize
