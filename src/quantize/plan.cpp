// Binds a call's arguments to a quantization's schedule, and launches it.
#include "src/core/plan.hpp"

#include "src/quantize/fields.hpp"
#include "src/quantize/schedule.hpp"

#include <array>
#include <cstdint>
#include <type_traits>
#include <variant>

namespace kernels::detail {
namespace quantize {
namespace {

bool starts_on(const void* pointer, int bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % static_cast<std::uintptr_t>(bytes) == 0;
}

/// A call in either direction. Its kernels write only through the pointers that were not const.
struct Call {
  struct Coded {
    const void* codes = nullptr;
    const void* scales = nullptr;
  };

  Direction direction;
  const void* values;
  std::array<Coded, TileArgs::max_tensors> outputs;
  const void* tensor_scale;
  Stream stream;
  // Only a quantization has these.
  const void* given_scale = nullptr;
  /// In the order of ProducerArgs::tensors().
  std::array<const void*, 5> producer_tensors{};
  Moments* moments = nullptr;

  void enqueue(const Schedule& schedule) const {
    for (const Pass& pass : schedule.passes)
      std::visit([&](auto args) { run(args, static_cast<int>(pass.output)); }, pass.args);
  }

 private:
  static void bind(HighPrecisionTensor& tensor, const void* data) {
    tensor.data = const_cast<void*>(data);
    tensor.aligned = tensor.aligned && starts_on(data, 16);
  }

  void bind(QuantizedTensor& quantized, int output) const {
    const Coded& coded = outputs.at(output);
    quantized.codes = static_cast<std::uint8_t*>(const_cast<void*>(coded.codes));
    quantized.scales = const_cast<void*>(coded.scales);
    quantized.scaling.tensor_scale = static_cast<const float*>(tensor_scale);
    quantized.scaling.given_scales = static_cast<const float*>(given_scale);
    quantized.aligned =
        quantized.aligned && starts_on(coded.codes, code_word_bytes(bits_of(quantized.element)));
  }

  void run(FillArgs& args, int output) const {
    const bool is_tensor_scale = output == static_cast<int>(Output::tensor_scale);
    args.scales = const_cast<void*>(is_tensor_scale ? tensor_scale : outputs.at(output).scales);
    args.given_scales = static_cast<const float*>(given_scale);
    launch(args, stream);
  }
  void run(TensorScaleArgs& args, int /*output*/) const {
    bind(args.high_precision, values);
    args.tensor_scale = static_cast<float*>(const_cast<void*>(tensor_scale));
    launch(args, stream);
  }
  void run(LongRowArgs& args, int output) const {
    bind(args.high_precision, values);
    bind(args.quantized, output);
    args.aligned = args.aligned && args.high_precision.aligned && args.quantized.aligned;
    for (std::size_t n = 0; RowVector * tensor : args.producer.tensors()) {
      const void* data = producer_tensors.at(n++);
      if (tensor->type == DataType::unset) continue;
      bind(*tensor, data);
      args.aligned = args.aligned && tensor->aligned;
    }
    args.producer.moments = moments;
    launch(args, stream);
  }
  void run(TileArgs& args, int output) const {
    bind(args.high_precision, values);
    for (int n = 0; n < args.count; ++n) bind(args.tensors[n], output + n);
    launch(direction, args, stream);
  }
  template <class Args>
  void run(Args& args, int output) const {
    bind(args.high_precision, values);
    bind(args.quantized, output);
    if constexpr (std::is_same_v<Args, RowArgs> || std::is_same_v<Args, ElementArgs>) {
      launch(direction, args, stream);
    } else {
      launch(args, stream);
    }
  }
};

/// Where the second half of x's first row starts.
const void* up_half_of(const TensorDescriptor& x, const void* data) {
  return static_cast<const char*>(data) +
         x.dims().back() / 2 * x.strides().back() * element_bytes(x.data_type());
}

const char* access_of(const HighPrecisionTensor& values, bool aligned) {
  if (values.span == 0) return "element by element; ";
  return values.aligned && aligned ? "" : "unaligned; ";
}

const char* stage_of(const QuantizedTensor& quantized) {
  if (quantized.scaling.stage == ScaleStage::accumulate) return "scales alone; ";
  return quantized.scaling.stage == ScaleStage::load ? "known scales; " : "";
}

std::string words_for(const FillArgs& args) { return text("fill (grid ", args.grid_size, ")"); }
std::string words_for(const TensorScaleArgs& args) {
  return text("tensor scale (", access_of(args.high_precision, true), "grid ", args.grid_size, ")");
}
std::string words_for(const RowArgs& args) {
  return text("row tiles (", access_of(args.high_precision, args.quantized.aligned),
              "threads per tile: ", 1 << args.tiling.threads_log2, "; grid ", args.grid_size, ")");
}
std::string words_for(const LongRowArgs& args) {
  const ProducerArgs& producer = args.producer;
  return text("long rows (", producer.kind == Producer::none ? "" : text(producer.kind, "; "),
              producer.stage == MomentStage::store ? "moments alone; " : stage_of(args.quantized),
              access_of(args.high_precision, args.aligned),
              "threads per tile: ", 1 << args.tiling.threads_log2,
              "; vectors per thread: ", args.tiling.vecs, "; grid ", args.grid_size, ")");
}
std::string words_for(const TileArgs& args) {
  const bool aligned = args.tensors[0].aligned && args.tensors[args.count - 1].aligned;
  return text("square tiles (", stage_of(args.tensors[0]), access_of(args.high_precision, aligned),
              "outputs: ", args.count, "; grid ", args.grid_size, ")");
}
std::string words_for(const ScaleArgs& args) {
  return text("general scales (element by element; threads per scale: ",
              args.groups_across.divisor() * args.groups_along << args.threads_log2, "; grid ",
              args.grid_size, ")");
}
std::string words_for(const Fp8MseScaleArgs& args) {
  return text("fp8 mse scales (element by element; threads per scale: ", 1 << args.threads_log2,
              "; grid ", args.grid_size, ")");
}
std::string words_for(const Nvfp4MseScaleArgs& args) {
  return text("nvfp4 mse scales (grid ", args.grid_size, ")");
}
std::string words_for(const ElementArgs& args) {
  return text("general elements (element by element; grid ", args.grid_size, ")");
}

}  // namespace

template <class Descriptor>
struct BlockScalePlanner {
  using Schedule = quantize::Schedule;

  static Schedule schedule(const Descriptor& descriptor, const platform::DeviceFacts& device,
                           const PlanOptions& options) {
    Schedule schedule = quantize::schedule(descriptor, device);
    require_support(schedule.workspace.bytes() <= options.max_workspace_bytes,
                    "max_workspace_bytes is ", options.max_workspace_bytes,
                    ", but a norm of these rows and blocks needs ", schedule.workspace.bytes());
    return schedule;
  }

  static std::string describe(const Schedule& schedule) {
    std::string words;
    for (const Pass& pass : schedule.passes) {
      if (!words.empty()) words += ", then ";
      words += std::visit([](const auto& args) { return words_for(args); }, pass.args);
    }
    return words.empty() ? "no launch" : words;
  }
};

}  // namespace quantize

template <>
struct Planner<QuantizeDescriptor> : quantize::BlockScalePlanner<QuantizeDescriptor> {
  static void enqueue(const QuantizeDescriptor& descriptor, const Schedule& schedule,
                      const QuantizeArguments& arguments, void* workspace, Stream stream) {
    const QuantizeArguments& a = arguments;
    const bool has_up_half =
        descriptor.producer == Producer::silu_mul && descriptor.x.element_count() > 0;
    const void* second = has_up_half ? quantize::up_half_of(descriptor.x, a.x) : a.residual;
    quantize::Call{
        .direction = quantize::Direction::encode,
        .values = a.x,
        .outputs = {{{a.y, a.scale}, {a.column_y, a.column_scale}}},
        .tensor_scale = descriptor.computed_tensor_scale ? a.computed_tensor_scale : a.tensor_scale,
        .stream = stream,
        .given_scale = a.given_scale,
        .producer_tensors = {a.weight, a.bias, second, a.residual_sum, a.unquantized},
        .moments = schedule.workspace.bytes() > 0
                       ? schedule.moments.in<quantize::Moments>(workspace)
                       : nullptr}
        .enqueue(schedule);
  }
};

template <>
struct Planner<DequantizeDescriptor> : quantize::BlockScalePlanner<DequantizeDescriptor> {
  static void enqueue(const DequantizeDescriptor& /*descriptor*/, const Schedule& schedule,
                      const DequantizeArguments& arguments, void* /*workspace*/, Stream stream) {
    quantize::Call{.direction = quantize::Direction::decode,
                   .values = arguments.y,
                   .outputs = {{{arguments.x, arguments.scale}}},
                   .tensor_scale = arguments.tensor_scale,
                   .stream = stream}
        .enqueue(schedule);
  }
};

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_PLAN(QuantizeDescriptor);
KERNELS_EXPORT_PLAN(DequantizeDescriptor);

}  // namespace kernels
