#include "benchmarks/workloads.hpp"

#include "tools/harness/random.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kernels::benchmarks {
namespace {

using enum DataType;
using tools::Problem;

TensorDescriptor packed(DataType type, const Dims& dims) {
  return {type, sized_for_platform(dims)};
}

TensorDescriptor channels_last(DataType type, const Dims& dims) {
  return {type, sized_for_platform(dims), Layout::channels_last};
}

std::string shape_of(const TensorDescriptor& x) {
  const bool is_channels_last = x.rank() > 2 && x.strides()[1] == 1;
  return fmt::format("{} {}{}", to_string(x.data_type()), fmt::join(x.dims(), "x"),
                     is_channels_last ? ", channels last" : "");
}

std::string shape_of(const ReductionDescriptor& d) {
  return fmt::format("{}; {} over {}", shape_of(d.x), to_string(d.mode), fmt::join(d.axes, ","));
}

std::string shape_of(const SeqReductionDescriptor& d) {
  return fmt::format("{}; {} over 1", shape_of(TensorDescriptor(d.x.data_type(), d.x.lens())),
                     to_string(d.mode));
}

template <class Descriptor>
std::string shape_of(const Descriptor& d) {
  return shape_of(d.x);
}

template <class Descriptor>
Workload workload(const std::string& name, const Descriptor& descriptor) {
  return {name, [descriptor] { return Problem(descriptor); }, shape_of(descriptor)};
}

std::vector<Workload> reductions() {
  using enum ReduceMode;
  const auto reduce = [](const char* name, ReduceMode mode, const TensorDescriptor& x,
                         const std::vector<int>& axes, const OptionalTensor& indices = {}) {
    return workload(name,
                    ReductionDescriptor{.mode = mode, .x = x, .axes = axes, .indices = indices});
  };
  const TensorDescriptor indices(i32);
  return {
      reduce("sum_all_1g", add, packed(f32, {268435456}), {0}),
      reduce("amax_all_bf16", amax, packed(bf16, {16384, 8192}), {0, 1}),
      reduce("norm2_all_4m", norm2, packed(f32, {1048576}), {0}),
      reduce("sum_rows_4k", add, packed(f32, {32768, 4096}), {1}),
      reduce("norm2_rows_32k", norm2, packed(f16, {8192, 32768}), {1}),
      reduce("sum_rows_odd", add, packed(f16, {30001, 4099}), {1}),
      reduce("max_rows_32", max, packed(f32, {4194304, 32}), {1}),
      reduce("sum_rows_3", add, packed(f32, {16777216, 3}), {1}),
      reduce("argmax_vocab", max, packed(bf16, {256, 151936}), {1}, indices),
      reduce("argmax_vocab_few", max, packed(f32, {8, 151936}), {1}, indices),
      reduce("bias_grad", add, packed(bf16, {65536, 4096}), {0}),
      reduce("sum_cols_16", add, packed(f32, {4194304, 16}), {0}),
      reduce("sum_cols_short", add, packed(f16, {8, 16777216}), {0}),
      reduce("argmin_cols", min, packed(f32, {16384, 4096}), {0}, indices),
      reduce("channel_sum_nchw", add, packed(f16, {128, 256, 56, 56}), {0, 2, 3}),
      reduce("pool_nchw", avg, packed(f16, {256, 2048, 7, 7}), {2, 3}),
      reduce("pool_nhwc", avg, channels_last(f16, {256, 2048, 7, 7}), {2, 3}),
      reduce("middle_axis", norm1, packed(f32, {64, 3, 280, 81}), {2}),
      reduce("outer_and_middle", amax, packed(f32, {64, 96, 80, 81}), {0, 2}),
      reduce("sum_rows_8", add, packed(f32, {4194304, 8}), {1}),
      reduce("argmax_rows_16", max, packed(bf16, {4194304, 16}), {1}, indices),
      reduce("sum_rows_96", add, packed(bf16, {524288, 96}), {1}),
      reduce("sum_all_256k", add, packed(f32, {65536}), {0}),
      reduce("argmax_vocab_one", max, packed(f32, {1, 128256}), {1}, indices),
      reduce("bias_grad_768", add, packed(bf16, {8192, 768}), {0}),
  };
}

/// The statistics of bf16 and the reductions of 8-bit tensors, each over the rows and over the
/// columns of activations and of logits.
std::vector<Workload> matrix_reductions() {
  using enum ReduceMode;
  std::vector<Workload> all;
  for (const auto& [name, d] : {
           std::pair{"variance",
                     ReductionDescriptor{.mode = variance, .x = TensorDescriptor(bf16)}},
           {"logsumexp", {.mode = logsumexp, .x = TensorDescriptor(bf16)}},
           {"max_i8", {.mode = max, .x = TensorDescriptor(i8)}},
           {"argmax_i8",
            {.mode = max, .x = TensorDescriptor(i8), .indices = TensorDescriptor(i32)}},
           {"sum_u8", {.mode = add, .x = TensorDescriptor(u8), .y = TensorDescriptor(i64)}},
           {"any", {.mode = max, .x = TensorDescriptor(boolean)}},
           {"count", {.mode = add, .x = TensorDescriptor(boolean), .y = TensorDescriptor(i64)}},
       }) {
    for (const int axis : {1, 0}) {
      for (const Dims& dims : {Dims{8192, 5120}, Dims{512, 131072}}) {
        ReductionDescriptor whole = d;
        whole.x.set_dim(sized_for_platform(dims));
        whole.axes = {axis};
        all.push_back(workload(
            fmt::format("matrix_{}_{}_{}", name, axis == 1 ? "rows" : "cols", dims[1]), whole));
      }
    }
  }
  return all;
}

Workload sequence_pooling(const std::string& name, ReduceMode mode, SeqMemory memory) {
  const Dims lens = sized_for_platform({512, 512, 1024});
  tools::Random random(1);
  std::vector<std::int32_t> lengths(static_cast<std::size_t>(lens[0]));
  for (std::int32_t& length : lengths)
    length = static_cast<std::int32_t>(random.between(1, lens[1]));
  return workload(name, SeqReductionDescriptor{
                            .mode = mode,
                            .x = SeqTensorDescriptor(bf16, lens, {}, memory).set_lengths(lengths)});
}

std::vector<Workload> sequence_poolings() {
  return {sequence_pooling("sequence_mean_padded", ReduceMode::avg, SeqMemory::padded),
          sequence_pooling("sequence_max_padded", ReduceMode::max, SeqMemory::padded),
          sequence_pooling("sequence_mean_packed", ReduceMode::avg, SeqMemory::packed)};
}

template <class Descriptor>
Descriptor layer_over(const TensorDescriptor& x, Descriptor d) {
  d.x = x;
  d.scale = d.bias = TensorDescriptor(f32);
  d.activation.mode = ActivationMode::relu;
  return d;
}

template <class Descriptor>
std::vector<Workload> batchnorms(const std::string& phase,
                                 Descriptor (*layer)(const TensorDescriptor&)) {
  const auto batchnorm = [&](const char* shape, const TensorDescriptor& x,
                             void (*change)(Descriptor&) = nullptr) {
    Descriptor d = layer(x);
    if (change != nullptr) change(d);
    return workload("bn_" + phase + "_" + shape, d);
  };
  const auto swish = [](Descriptor& d) { d.activation.mode = ActivationMode::swish; };
  const auto per_activation = [](Descriptor& d) { d.mode = BatchnormMode::per_activation; };
  const auto residual = [](Descriptor& d) {
    if constexpr (requires { d.dresidual; }) {
      d.y = d.dresidual = TensorDescriptor();
    } else {
      d.residual = TensorDescriptor();
    }
  };
  return {
      batchnorm("stem_nhwc", channels_last(f16, {128, 64, 112, 112})),
      batchnorm("s1_nhwc", channels_last(f16, {128, 256, 56, 56})),
      batchnorm("s2_nhwc", channels_last(f16, {128, 128, 28, 28})),
      batchnorm("s3_nhwc", channels_last(f16, {128, 1024, 14, 14})),
      batchnorm("s4_nhwc", channels_last(f16, {128, 512, 7, 7})),
      batchnorm("s1_nchw", packed(f32, {128, 256, 56, 56})),
      batchnorm("s3_nchw", packed(f32, {128, 1024, 14, 14})),
      batchnorm("s4_nchw", packed(f32, {128, 512, 7, 7})),
      batchnorm("s2_nchw_bf16", packed(bf16, {128, 128, 28, 28})),
      batchnorm("volume", channels_last(bf16, {2, 32, 96, 96, 96})),
      batchnorm("swish_s1_nhwc", channels_last(f16, {128, 256, 56, 56}), swish),
      batchnorm("swish_s3_nhwc", channels_last(f16, {128, 1024, 14, 14}), swish),
      batchnorm("residual_s1_nhwc", channels_last(f16, {128, 256, 56, 56}), residual),
      batchnorm("residual_s3_nhwc", channels_last(f16, {128, 1024, 14, 14}), residual),
      batchnorm("per_activation", packed(f16, {256, 64, 32, 32}), per_activation),
      batchnorm("per_channel", packed(f16, {256, 64, 32, 32})),
  };
}

/// Gradients as autograd hands them over, tensors of about 1 MB, and odd counts of channels.
std::vector<Workload> awkward_batchnorms() {
  const auto backward = [](const char* name, const TensorDescriptor& x,
                           TensorDescriptor (*dy_of)(const TensorDescriptor&)) {
    BatchnormBackwardDescriptor d = backward_of(x);
    d.dy = dy_of(x);
    return workload(fmt::format("bn_awkward_{}", name), d);
  };
  std::vector<Workload> all = {
      backward("broadcast_dy_nhwc", channels_last(f16, {128, 2048, 7, 7}),
               broadcast_over_positions),
      backward("broadcast_dy_nchw", packed(f16, {128, 2048, 7, 7}), broadcast_over_positions),
      backward("broadcast_dy_large", channels_last(bf16, {128, 256, 56, 56}),
               broadcast_over_positions),
      backward("mixed_dy_nhwc", channels_last(f16, {128, 2048, 7, 7}), in_other_layout),
      backward("mixed_dy_nchw", packed(f16, {128, 1024, 14, 14}), in_other_layout),
      backward("mixed_dy_large", channels_last(bf16, {128, 256, 56, 56}), in_other_layout),
  };
  for (const auto& [name, x] : {std::pair{"small_nhwc", channels_last(f16, {32, 256, 8, 8})},
                                {"small_narrow_nhwc", channels_last(f16, {8, 64, 32, 32})},
                                {"small_nchw", packed(bf16, {8, 64, 32, 32})},
                                {"small_features", packed(bf16, {512, 1024})},
                                {"odd_58_nhwc", channels_last(f16, {128, 58, 28, 28})},
                                {"odd_195_nhwc", channels_last(f16, {128, 195, 28, 28})}}) {
    all.push_back(workload(fmt::format("bn_awkward_{}_training", name), training_of(x)));
    all.push_back(workload(fmt::format("bn_awkward_{}_backward", name), backward_of(x)));
  }
  return all;
}

std::vector<Workload> long_blocks() {
  using enum BlockFormat;
  using D = QuantizeDescriptor;
  const TensorDescriptor x = packed(bf16, {8192, 5120});
  const TensorDescriptor odd = packed(bf16, {8192, 4099});
  const TensorDescriptor experts = packed(bf16, {32, 2880, 2880});
  return {
      workload("fp8_per_row", D{.format = fp8_per_row, .x = x}),
      workload("fp8_per_row_64", D{.format = fp8_per_row, .x = packed(bf16, {64, 5120})}),
      workload("fp8_per_row_1", D{.format = fp8_per_row, .x = packed(bf16, {1, 5120})}),
      workload("fp8_per_tensor", D{.format = fp8_per_tensor, .x = x}),
      workload("fp8_per_column", D{.format = fp8_per_row, .x = x, .block = {.axis = 0}}),
      workload("fp8_per_column_transposed",
               D{.format = fp8_per_row, .x = x, .block = {.axis = 0}, .transpose = true}),
      workload("fp8_static",
               D{.format = fp8_per_tensor, .x = x, .given_scale = TensorDescriptor()}),
      workload("int8_per_row", D{.format = int8_per_row, .x = x}),
      workload("fp8_per_row_odd", D{.format = fp8_per_row, .x = odd}),
      workload("mxfp8_rows_odd", D{.format = mxfp8, .x = odd}),
      workload("nvfp4_16x16", D{.format = nvfp4,
                                .x = x,
                                .block = {.extents = {16, 16}},
                                .tensor_scale = TensorDescriptor()}),
      workload("nvfp4_experts",
               D{.format = nvfp4, .x = experts, .tensor_scale = {{f32, {experts.dims()[0]}}}}),
      workload("dequantize_fp8_per_row",
               tools::reverse_of(*infer(D{.format = fp8_per_row, .x = x}))),
  };
}

std::vector<Workload> fused_quantizations() {
  using enum BlockFormat;
  using enum Producer;
  const auto fused = [](const char* name, Producer producer, BlockFormat format, int64_t rows,
                        int64_t width, bool adds = false) {
    return workload(name, fused_of({producer, adds}, format, rows, width));
  };
  return {
      fused("rms_norm_per_row", rms_norm, fp8_per_row, 8192, 5120),
      fused("rms_norm_per_row_64", rms_norm, fp8_per_row, 64, 5120),
      fused("rms_norm_per_row_1", rms_norm, fp8_per_row, 1, 5120),
      fused("rms_norm_1x128", rms_norm, fp8_1x128, 8192, 7168),
      fused("rms_norm_1x128_64", rms_norm, fp8_1x128, 64, 7168),
      fused("rms_norm_mxfp4", rms_norm, mxfp4, 8192, 7168),
      fused("rms_norm_mxfp4_64", rms_norm, mxfp4, 64, 7168),
      fused("add_rms_norm_per_row", rms_norm, fp8_per_row, 8192, 5120, true),
      fused("add_rms_norm_per_row_64", rms_norm, fp8_per_row, 64, 5120, true),
      fused("layer_norm_per_row", layer_norm, fp8_per_row, 8192, 5120),
      fused("layer_norm_per_row_64", layer_norm, fp8_per_row, 64, 5120),
      fused("silu_mul_per_row", silu_mul, fp8_per_row, 8192, 7168),
      fused("silu_mul_per_row_64", silu_mul, fp8_per_row, 64, 7168),
      fused("silu_mul_1x128", silu_mul, fp8_1x128, 8192, 7168),
      fused("silu_mul_1x128_64", silu_mul, fp8_1x128, 64, 7168),
      fused("silu_mul_1x128_1", silu_mul, fp8_1x128, 1, 7168),
  };
}

std::vector<Workload> quantizations() {
  using enum BlockFormat;
  using D = QuantizeDescriptor;
  const TensorDescriptor x = packed(bf16, {16384, 7168});
  const TensorDescriptor experts = packed(bf16, {40960, 2880});
  const TensorDescriptor wanted;
  const auto dequantize = [](const char* name, const D& given) {
    return workload(name, tools::reverse_of(infer(given).value()));
  };
  return {
      workload("mxfp8_rows", D{.format = mxfp8, .x = x}),
      workload("mxfp4_rows", D{.format = mxfp4, .x = x}),
      workload("nvfp4_rows", D{.format = nvfp4, .x = x, .tensor_scale = wanted}),
      workload("fp8_1x128_rows", D{.format = fp8_1x128, .x = x}),
      workload("mxfp8_cols", D{.format = mxfp8, .x = x, .block = {.axis = 0}}),
      workload("mxfp8_rows_f32", D{.format = mxfp8, .x = packed(f32, {8192, 4096})}),
      workload("mxfp8_decode", D{.format = mxfp8, .x = packed(bf16, {128, 7168})}),
      workload("mxfp6_rows", D{.format = mxfp6_e2m3, .x = x}),
      workload("fp8_128x128", D{.format = fp8_128x128, .x = x}),
      workload("mxfp8_tile128x4",
               D{.format = mxfp8, .x = x, .scale_layout = ScaleLayout::tile128x4}),
      workload("mxfp4_tile32x8", D{.format = mxfp4, .x = x, .scale_layout = ScaleLayout::tile32x8}),
      workload("mxfp8_transposed",
               D{.format = mxfp8, .x = x, .block = {.axis = 0}, .transpose = true}),
      workload("mxfp8_rows_and_cols",
               D{.format = mxfp8, .x = x, .column_y = wanted, .column_scale = wanted}),
      workload("mxfp4_rows_2880", D{.format = mxfp4, .x = experts}),
      workload("fp8_1x128_rows_2880", D{.format = fp8_1x128, .x = experts}),
      workload("nvfp4_computed_scale", D{.format = nvfp4, .x = x, .computed_tensor_scale = wanted}),
      dequantize("dequantize_mxfp8", {.format = mxfp8, .x = x}),
      dequantize("dequantize_mxfp4", {.format = mxfp4, .x = x}),
      dequantize("dequantize_mxfp8_cols", {.format = mxfp8, .x = x, .block = {.axis = 0}}),
      dequantize("dequantize_fp8_128x128", {.format = fp8_128x128, .x = x}),
  };
}

}  // namespace

BatchnormInferenceDescriptor inference_of(const TensorDescriptor& x) {
  return layer_over(x, BatchnormInferenceDescriptor{.variance = TensorDescriptor()});
}

BatchnormTrainingDescriptor training_of(const TensorDescriptor& x) {
  BatchnormTrainingDescriptor d;
  d.saved_mean = d.saved_inv_std = d.running_mean = d.running_variance = TensorDescriptor();
  return layer_over(x, d);
}

BatchnormBackwardDescriptor backward_of(const TensorDescriptor& x) {
  BatchnormBackwardDescriptor d;
  d.saved_mean = d.saved_inv_std = d.dscale = d.dbias = TensorDescriptor();
  return layer_over(x, d);
}

TensorDescriptor in_other_layout(const TensorDescriptor& x) {
  return {x.data_type(), x.dims(), x.strides()[1] == 1 ? Layout::packed : Layout::channels_last};
}

TensorDescriptor broadcast_over_positions(const TensorDescriptor& x) {
  Dims strides = {x.dims()[1], 1};
  strides.resize(x.dims().size(), 0);
  return {x.data_type(), x.dims(), strides};
}

QuantizeDescriptor fused_of(const Fusion& fusion, BlockFormat format, int64_t rows, int64_t width) {
  Dims dims = sized_for_platform({rows, width});
  if (fusion.producer == Producer::silu_mul) dims[1] *= 2;
  QuantizeDescriptor d{.format = format, .x = {bf16, dims}, .producer = fusion.producer};
  if (fusion.producer == Producer::layer_norm) d.bias = TensorDescriptor();
  if (fusion.producer == Producer::rms_norm || d.bias) d.weight = TensorDescriptor();
  if (fusion.adds_residual) d.residual = d.residual_sum = TensorDescriptor();
  return d;
}

std::vector<Workload> model_widths() {
  using enum Producer;
  std::vector<Workload> all;
  for (const Fusion fusion :
       {Fusion{none}, {rms_norm}, {rms_norm, true}, {layer_norm}, {layer_norm, true}, {silu_mul}}) {
    for (const BlockFormat format :
         {BlockFormat::fp8_per_row, BlockFormat::fp8_1x128, BlockFormat::mxfp4}) {
      if (fusion.producer == none && format != BlockFormat::fp8_per_row) continue;
      for (const int64_t width : {2880, 4096, 5120, 7168, 14336}) {
        all.push_back(workload(fmt::format("widths/{}{},{},{}", fusion.adds_residual ? "add_" : "",
                                           to_string(fusion.producer), to_string(format), width),
                               fused_of(fusion, format, 8192, width)));
      }
    }
  }
  return all;
}

std::vector<Workload> named_workloads() {
  std::vector<Workload> all;
  for (const std::vector<Workload>& group :
       {reductions(), sequence_poolings(), matrix_reductions(),
        batchnorms("inference", inference_of), batchnorms("training", training_of),
        batchnorms("backward", backward_of), awkward_batchnorms(), quantizations(), long_blocks(),
        fused_quantizations()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

Dims sized_for_platform(Dims dims) {
  constexpr std::int64_t most_emulated_elements = 1 << 18;
  while (shrinks_workloads &&
         TensorDescriptor(f32, dims).element_count() > most_emulated_elements) {
    *std::max_element(dims.begin(), dims.end()) /= 2;
  }
  return dims;
}

}  // namespace kernels::benchmarks
