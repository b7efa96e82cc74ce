// What a descriptor says before it runs: validation, inference, planning and printing.
#include "tests/core/samples.hpp"

namespace kernels::tests {
namespace {

/// Every entry point gives the same refusal.
template <class Descriptor>
testing::AssertionResult refuses(const Descriptor& d, StatusCode code, const std::string& field) {
  for (const Status& status :
       {validate(d), infer(d).status(), make_plan(d).status(), reference::run(d, {})}) {
    if (testing::AssertionResult result = refused(status, code, field); !result) return result;
  }
  return testing::AssertionSuccess();
}

template <class Descriptor>
testing::AssertionResult lacks_kernels(const Descriptor& d, const std::string& field) {
  if (const Status status = validate(d); !status) return testing::AssertionFailure() << status;
  return refused(make_plan(d).status(), unsupported, field);
}

TEST(Descriptor, TensorsHaveStridesAndSizes) {
  EXPECT_EQ(TensorDescriptor(f16, {2, 3, 4, 5}).strides(), (Dims{60, 20, 5, 1}));
  EXPECT_EQ(TensorDescriptor(f16, {2, 3, 4, 5}, Layout::channels_last).strides(),
            (Dims{60, 1, 15, 3}));
  EXPECT_EQ(TensorDescriptor(f32, {2, 3}, {10, 2}).size_bytes(), 60U);
  EXPECT_EQ(TensorDescriptor(f32, {2, 0}).size_bytes(), 0U);
  EXPECT_EQ(TensorDescriptor(e2m1, {2, 3}).size_bytes(), 4U);
  EXPECT_EQ(TensorDescriptor().set_data_type(f32).set_dim({2, 3}).set_stride({3, 1}),
            TensorDescriptor(f32, {2, 3}));
  EXPECT_NE(TensorDescriptor(image).set_uid(7), image);
  EXPECT_NE(TensorDescriptor(image).set_name("x"), image);
}

TEST(Descriptor, StridesFromALayoutFollowTheDimsAndTheType) {
  EXPECT_EQ(TensorDescriptor(f32, {2, 3}).set_dim({4, 5}).strides(), (Dims{5, 1}));
  EXPECT_EQ(TensorDescriptor(f32, {1, 1, 1}, Layout::channels_last).set_dim({2, 3, 4}).strides(),
            (Dims{12, 1, 3}));
  EXPECT_EQ(TensorDescriptor(f32, {2, 3}).set_data_type(e2m1).strides(), (Dims{4, 1}));
  EXPECT_EQ(TensorDescriptor(f32, {2, 3}, {9, 1}).set_dim({4, 5}).strides(), (Dims{9, 1}));
  EXPECT_EQ(TensorDescriptor(f32, {2, 3}).set_stride({9, 1}).set_dim({4, 5}).strides(),
            (Dims{9, 1}));
}

TEST(Descriptor, AnOutputWithoutDimsTakesTheStrideOrderOfX) {
  const TensorDescriptor x(f16, {2, 8, 4, 4}, Layout::channels_last);
  EXPECT_EQ(infer(BatchnormTrainingDescriptor{.x = x, .y = {f16, Dims{}}})->y, x);
}

TEST(Descriptor, TooManyBoxesLeaveAReductionToRows) {
  constexpr int64_t rows = 2'100'000'000;
  for (const TensorDescriptor& x :
       {TensorDescriptor(i8, {rows, 128}), TensorDescriptor(f32, {rows, 64}, {1, 1}),
        TensorDescriptor(f32, {rows, 4}, {0, 1})}) {
    const ReductionDescriptor d{
        .mode = add, .x = x, .y = TensorDescriptor(x.data_type()), .axes = {1}};
    EXPECT_TRUE(make_plan(d).status()) << x;
  }
}

TEST(Descriptor, BadTensorsAreRefused) {
  const auto sum = [](const TensorDescriptor& x, const TensorDescriptor& y = {}) {
    return ReductionDescriptor{.mode = add, .x = x, .y = y, .axes = {0}};
  };
  constexpr int64_t huge = int64_t{1} << 40;
  EXPECT_TRUE(refuses(sum({f32, Dims(9, 1)}), invalid, "x has rank 9"));
  EXPECT_TRUE(refuses(sum({f32, {2, -3}}), invalid, "x "));
  EXPECT_TRUE(refuses(sum({f32, {2, 3}, {3, -1}}), invalid, "x "));
  EXPECT_TRUE(refuses(sum({f32, {2, 3}, Dims{1}}), invalid, "x "));
  EXPECT_TRUE(refuses(sum({f32, {huge, huge}}), invalid, "x "));
  EXPECT_TRUE(refuses(sum({f32, {huge, 2}, {huge, 1}}), invalid, "x "));
  EXPECT_TRUE(refuses(sum({static_cast<DataType>(99), {2}}), invalid, "x"));
  EXPECT_TRUE(refuses(sum({f32, {2, 3, 4}}, {f32, {1, 3, 4}, {12, 2, 1}}), invalid, "overlap"));
  EXPECT_TRUE(refuses(sum({f32, {2, 3}}, {f32, {1, 3}, {0, 0}}), invalid, "overlap"));
}

TEST(Descriptor, BadReductionsAreRefused) {
  using D = ReductionDescriptor;
  EXPECT_TRUE(refuses(D{.x = image, .axes = {0}}, not_set, "mode"));
  EXPECT_TRUE(refuses(D{.mode = add, .axes = {0}}, not_set, "x"));
  EXPECT_TRUE(refuses(D{.mode = add, .x = image}, not_set, "y or axes"));
  EXPECT_TRUE(
      refuses(D{.mode = max, .x = image, .axes = {0}, .indices_only = true}, not_set, "indices"));
  EXPECT_TRUE(refuses(D{.mode = max,
                        .x = image,
                        .y = {f32, {1, 8, 1, 1}, Dims{1}},
                        .indices = TensorDescriptor(),
                        .indices_only = true},
                      invalid, "y has"));
  EXPECT_TRUE(refuses(D{.mode = static_cast<ReduceMode>(42), .x = image, .axes = {0}}, invalid,
                      "mode has the unknown value 42"));
  EXPECT_TRUE(refuses(D{.mode = add, .x = image, .y = {f32, {2, 8, 1}}}, invalid, "y has rank 3"));
  EXPECT_TRUE(refuses(D{.mode = add, .x = image, .y = {f32, {2, 4, 1, 1}}}, invalid,
                      "y has dims [2, 4, 1, 1]"));
  EXPECT_TRUE(refuses(D{.mode = add, .x = image, .y = image}, invalid, "nothing is reduced"));
  EXPECT_TRUE(refuses(D{.mode = add, .x = image, .y = {f32, {2, 8, 1, 1}}, .axes = {2}}, invalid,
                      "y has dims"));
  EXPECT_TRUE(refuses(D{.mode = add, .x = image, .axes = {4}}, invalid, "axes"));
  EXPECT_TRUE(refuses(D{.mode = add, .x = image, .axes = {-5}}, invalid, "axes"));
  EXPECT_TRUE(refuses(D{.mode = add, .x = image, .axes = {3, -1}}, invalid, "twice"));
  EXPECT_TRUE(
      refuses(D{.mode = add, .x = image, .axes = {0}, .indices = wanted}, invalid, "indices"));
  EXPECT_TRUE(refuses(D{.mode = max, .x = image, .axes = {0}, .indices = TensorDescriptor(f32)},
                      invalid, "indices"));
  const TensorDescriptor long_row(f16, {(int64_t{1} << 31) + 8});
  EXPECT_TRUE(refuses(D{.mode = max, .x = long_row, .axes = {0}, .indices = TensorDescriptor(i32)},
                      invalid, "indices has the type i32"));
  EXPECT_TRUE(refuses(SeqReductionDescriptor{.mode = add}, not_set, "x"));
  EXPECT_TRUE(
      refuses(SeqReductionDescriptor{.mode = add, .x = {f32, {2, 3, 4}}, .y = {f32, {1, 3, 4}}},
              invalid, "y"));
}

TEST(Descriptor, AnIntegerResultThatCanOutgrowXNeedsItsType) {
  using enum ReduceMode;
  for (const DataType type : {i8, i32}) {
    for (const ReduceMode mode : {add, mul, amax, avg, norm1, norm2, mul_no_zeros}) {
      EXPECT_TRUE(refuses(ReductionDescriptor{.mode = mode, .x = {type, {100}}, .axes = {0}},
                          not_set, "y.data_type"));
      EXPECT_TRUE(refuses(SeqReductionDescriptor{.mode = mode, .x = {type, {2, 3, 4}}}, not_set,
                          "y.data_type"));
    }
    for (const ReduceMode mode : {min, max}) {
      EXPECT_EQ(infer(ReductionDescriptor{.mode = mode, .x = {type, {100}}, .axes = {0}})->y,
                TensorDescriptor(type, {1}));
    }
    EXPECT_TRUE(validate(ReductionDescriptor{
        .mode = amax, .x = {type, {100}}, .axes = {0}, .indices = wanted, .indices_only = true}));
  }
}

TEST(Descriptor, PartlyFilledOnesValidate) {
  const ReductionDescriptor d{.mode = add, .x = TensorDescriptor(f32), .y = {f32, {5, 1}}};
  EXPECT_TRUE(validate(d));
  EXPECT_TRUE(refused(infer(d).status(), not_set, "x.dims"));
  EXPECT_TRUE(validate(BatchnormTrainingDescriptor{.x = TensorDescriptor(f16)}));
  EXPECT_TRUE(
      validate(QuantizeDescriptor{.format = BlockFormat::mxfp4, .x = TensorDescriptor(f16)}));
}

TEST(Descriptor, InferenceKeepsTheStrideOrder) {
  const TensorDescriptor x(f16, {2, 8, 4, 6}, Layout::channels_last);
  const ReductionDescriptor d = *infer(ReductionDescriptor{
      .mode = max, .x = x, .axes = {-1}, .indices = wanted, .compute_type = f16});
  EXPECT_EQ(d.y, TensorDescriptor(f16, {2, 8, 4, 1}, Layout::channels_last));
  EXPECT_EQ(d.indices, TensorDescriptor(i64, {2, 8, 4, 1}, Layout::channels_last));
  EXPECT_EQ(d.compute_type, f32);
  EXPECT_EQ(*infer(d), d);
  EXPECT_EQ(infer(BatchnormTrainingDescriptor{.x = x})->y, x);

  const QuantizeDescriptor q =
      *infer(QuantizeDescriptor{.format = BlockFormat::mxfp4, .x = {bf16, {3, 70}}});
  EXPECT_EQ(q.y, TensorDescriptor(e2m1, {3, 70}));
  EXPECT_EQ(q.scale, TensorDescriptor(e8m0, {3, 3}));
}

TEST(Descriptor, BadBatchnormsAreRefused) {
  using D = BatchnormTrainingDescriptor;
  constexpr ActivationMode relu = ActivationMode::relu;
  EXPECT_TRUE(refuses(D{}, not_set, "x"));
  EXPECT_TRUE(refuses(D{.x = {f32, {1, 2, 1, 1}}}, invalid, "one element per statistic"));
  EXPECT_TRUE(refuses(D{.x = {f32, {8}}}, invalid, "x has rank 1"));
  EXPECT_TRUE(refuses(D{.x = image, .y = {f32, {2, 8}}}, invalid, "y has dims"));
  EXPECT_TRUE(
      refuses(D{.x = image, .scale = TensorDescriptor(f32, {7})}, invalid, "scale has dims"));
  EXPECT_TRUE(refuses(D{.x = image, .saved_mean = wanted}, not_set, "saved_inv_std"));
  EXPECT_TRUE(refuses(D{.x = image, .num_batches_tracked = wanted}, not_set, "running_mean"));
  EXPECT_TRUE(refuses(D{.x = image, .num_batches_tracked = TensorDescriptor(f32, {1})}, invalid,
                      "num_batches_tracked"));
  EXPECT_TRUE(refuses(D{.x = image, .epsilon = -1}, invalid, "epsilon is -1"));
  for (const double epsilon : {1e-60, 1e60, inf, nan})
    EXPECT_TRUE(refuses(D{.x = image, .epsilon = epsilon}, invalid, "epsilon is"));
  EXPECT_TRUE(refuses(D{.x = image, .activation = {.mode = static_cast<ActivationMode>(77)}},
                      invalid, "activation.mode"));
  EXPECT_TRUE(refuses(D{.x = image, .activation = {.mode = relu, .lower = 2, .upper = 1}}, invalid,
                      "activation.lower"));
  EXPECT_TRUE(
      refuses(D{.x = image, .activation = {.mode = relu, .beta = 1}}, invalid, "activation.beta"));
  EXPECT_TRUE(refuses(BatchnormInferenceDescriptor{.x = image}, not_set, "variance or inv_std"));
  EXPECT_TRUE(
      refuses(BatchnormInferenceDescriptor{.x = image, .variance = wanted, .inv_std = wanted},
              invalid, "inv_std"));
  EXPECT_TRUE(refuses(BatchnormBackwardDescriptor{.x = image, .dy = {f32, {2, 8}}}, invalid,
                      "dy has dims"));
  EXPECT_TRUE(refuses(D{.x = image, .activation = {.mode = ActivationMode::softplus, .beta = 0}},
                      invalid, "activation.beta is 0"));
  EXPECT_TRUE(refuses(
      D{.mode = BatchnormMode::per_activation, .x = image, .scale = TensorDescriptor(f32, {8})},
      invalid, "scale has dims"));
}

TEST(Descriptor, BadGradientsAndPartsAreRefused) {
  using B = BatchnormBackwardDescriptor;
  const Activation relu{.mode = ActivationMode::relu};
  EXPECT_TRUE(
      refuses(B{.x = image, .dresidual = wanted, .activation = relu}, not_set, "residual or y"));
  EXPECT_TRUE(refuses(B{.x = image, .residual = wanted, .y = wanted, .activation = relu}, invalid,
                      "y and residual"));
  EXPECT_TRUE(refuses(B{.x = image, .y = wanted, .activation = {.mode = ActivationMode::swish}},
                      invalid, "y is set"));
  EXPECT_TRUE(refuses(B{.x = image, .y = wanted, .activation = {.mode = relu.mode, .slope = -1}},
                      invalid, "y is set"));
  EXPECT_TRUE(
      refuses(B{.x = image, .frozen_mean = wanted}, not_set, "frozen_variance or frozen_inv_std"));
  EXPECT_TRUE(refuses(B{.x = image, .frozen_variance = wanted}, not_set, "frozen_mean"));
  EXPECT_TRUE(refuses(B{.x = image,
                        .saved_mean = wanted,
                        .saved_inv_std = wanted,
                        .frozen_mean = wanted,
                        .frozen_variance = wanted},
                      invalid, "saved_mean and frozen_mean"));
  EXPECT_TRUE(refuses(B{.x = image, .sums = wanted}, not_set, "saved_mean"));
  EXPECT_TRUE(refuses(
      B{.x = image, .saved_mean = wanted, .saved_inv_std = wanted, .dbias = wanted, .sums = wanted},
      invalid, "sums and dbias"));

  EXPECT_TRUE(
      refuses(BatchnormStatisticsDescriptor{.x = image, .statistics = TensorDescriptor(f32)},
              invalid, "statistics has the type"));
  EXPECT_TRUE(refuses(BatchnormGradientSumsDescriptor{.x = image, .sums = {f64, {2, 8}}}, invalid,
                      "sums has dims"));
  EXPECT_TRUE(refuses(BatchnormMergeDescriptor{.parts = {f64, {3, 8}}}, invalid, "parts has dims"));
  EXPECT_TRUE(refuses(BatchnormMergeDescriptor{.parts = {f64, {2, 3, 8}}, .saved_mean = {f32, {3}}},
                      invalid, "saved_mean has dims"));
}

TEST(Descriptor, BadQuantizationsAreRefused) {
  using D = QuantizeDescriptor;
  constexpr BlockFormat mxfp8 = BlockFormat::mxfp8;
  EXPECT_TRUE(refuses(D{.format = mxfp8}, not_set, "x"));
  EXPECT_TRUE(refuses(D{.x = image}, not_set, "format"));
  EXPECT_TRUE(refuses(D{.x = image, .y = TensorDescriptor(e4m3), .scale = TensorDescriptor(e8m0)},
                      not_set, "block.size"));
  EXPECT_TRUE(
      refuses(D{.format = mxfp8, .x = image, .block = {.size = 0}}, invalid, "block.size is 0"));
  EXPECT_TRUE(refuses(D{.format = mxfp8, .x = image, .block = {.axis = 4}}, invalid, "block.axis"));
  EXPECT_TRUE(refuses(D{.format = mxfp8, .x = image, .y = TensorDescriptor(e2m1)}, invalid, "y"));
  EXPECT_TRUE(refuses(D{.format = mxfp8, .x = image, .scale = {e8m0, {2, 8, 16, 1}}}, invalid,
                      "scale has dims"));
  EXPECT_TRUE(
      refuses(D{.format = BlockFormat::mxfp4, .x = {f32, {2, 3}}, .y = {e2m1, {2, 3}, {3, 1}}},
              invalid, "y has"));
  EXPECT_TRUE(
      refuses(D{.format = BlockFormat::mxfp4, .x = {f32, {2, 4}}, .y = {e2m1, {2, 4}, {8, 2}}},
              invalid, "y has"));
  EXPECT_TRUE(refuses(DequantizeDescriptor{.format = mxfp8}, not_set, "x"));
}

TEST(Descriptor, QuantizationSettingsMustSuitTheFormatAndTheShape) {
  using D = QuantizeDescriptor;
  using enum BlockFormat;
  const TensorDescriptor vector(f32, {256});
  EXPECT_TRUE(refuses(D{.format = nvfp4, .x = image, .rounding = ScaleRounding::floor}, invalid,
                      "rounding"));
  EXPECT_TRUE(refuses(D{.format = mxfp8, .x = image, .power_of_two_scale = true}, invalid,
                      "power_of_two_scale"));
  EXPECT_TRUE(
      refuses(D{.format = mxfp4, .x = image, .tensor_scale = wanted}, invalid, "tensor_scale"));
  EXPECT_TRUE(
      refuses(D{.format = nvfp4, .x = image, .tensor_scale = vector}, invalid, "one element"));
  EXPECT_TRUE(refuses(
      D{.format = nvfp4, .x = image, .tensor_scale = wanted, .computed_tensor_scale = wanted},
      invalid, "computed_tensor_scale"));
  EXPECT_TRUE(
      refuses(DequantizeDescriptor{.format = mxfp8, .x = {e4m3, {32}}, .tensor_scale = wanted},
              invalid, "tensor_scale"));
  EXPECT_TRUE(refuses(D{.format = fp8_128x128, .x = vector}, invalid, "needs a matrix"));

  EXPECT_TRUE(refuses(D{.format = mxfp8, .x = image, .column_y = wanted}, not_set, "column_scale"));
  EXPECT_TRUE(refuses(D{.format = mxfp8, .x = vector, .column_y = wanted, .column_scale = wanted},
                      invalid, "column_y needs a matrix"));
  EXPECT_TRUE(refuses(D{.format = mxfp8,
                        .x = image,
                        .block = {.axis = 1},
                        .column_y = wanted,
                        .column_scale = wanted},
                      invalid, "column_y needs the last"));
  EXPECT_TRUE(refuses(D{.format = fp8_1x128,
                        .x = image,
                        .column_y = TensorDescriptor(e5m2),
                        .column_scale = wanted},
                      invalid, "column_y has the type"));

  constexpr ScaleLayout tiled = ScaleLayout::tile128x4;
  EXPECT_TRUE(refuses(D{.format = mxfp8, .x = vector, .scale = {e8m0, {8}}, .scale_layout = tiled},
                      invalid, "it needs [128, 8]"));
  EXPECT_TRUE(refuses(
      D{.format = mxfp8, .x = vector, .scale = {e8m0, {128, 8}, {16, 1}}, .scale_layout = tiled},
      invalid, "needs a packed tensor"));
}

TEST(Descriptor, Nvfp4NeedsATensorScaleInBothDirections) {
  constexpr BlockFormat nvfp4 = BlockFormat::nvfp4;
  EXPECT_TRUE(refuses(QuantizeDescriptor{.format = nvfp4, .x = image}, not_set,
                      "tensor_scale or computed_tensor_scale"));
  EXPECT_TRUE(refuses(DequantizeDescriptor{.format = nvfp4, .x = {e2m1, {32}}}, not_set,
                      "tensor_scale is not set"));
}

TEST(Descriptor, QuantizedOutputsAreInferred) {
  using D = QuantizeDescriptor;
  using enum BlockFormat;
  const TensorDescriptor x(bf16, {5, 130, 70});
  const auto scale_of = [&](BlockFormat format, ScaleLayout layout, int axis) {
    D d{.format = format, .x = x, .block = {.axis = axis}, .scale_layout = layout};
    if (format == nvfp4) d.tensor_scale = wanted;
    return infer(d)->scale;
  };
  EXPECT_EQ(scale_of(fp8_128x128, ScaleLayout::linear, -1), TensorDescriptor(f32, {5, 2, 1}));
  EXPECT_EQ(scale_of(nvfp4, ScaleLayout::tile128x4, -1), TensorDescriptor(e4m3, {5, 256, 8}));
  EXPECT_EQ(scale_of(mxfp4, ScaleLayout::tile32x8, -1), TensorDescriptor(e8m0, {5, 160, 8}));
  EXPECT_EQ(scale_of(mxfp4, ScaleLayout::tile32x8_pad256, 1), TensorDescriptor(e8m0, {5, 256, 8}));
  EXPECT_EQ(scale_of(mxfp8, ScaleLayout::tile128x4, 0), TensorDescriptor(e8m0, {70, 256, 4}));

  const D d = *infer(D{.format = mxfp4,
                       .x = {bf16, {65, 96}},
                       .transpose = true,
                       .column_y = wanted,
                       .column_scale = wanted});
  EXPECT_EQ(d.y, TensorDescriptor(e2m1, {65, 96}));
  EXPECT_EQ(d.column_y, TensorDescriptor(e2m1, {65, 96}, {1, 66}));
  EXPECT_EQ(d.column_scale, TensorDescriptor(e8m0, {3, 96}, {1, 3}));
  EXPECT_EQ(*infer(d), d);
}

TEST(Descriptor, WhatHasNoKernelIsNotSupported) {
  using B = BatchnormTrainingDescriptor;
  EXPECT_TRUE(lacks_kernels(B{.x = image, .y = TensorDescriptor(f16)}, "y"));
  EXPECT_TRUE(lacks_kernels(B{.x = {f64, {4, 4}}}, "x has the type f64"));
  EXPECT_TRUE(refused(reference::run(B{.x = {f64, {4, 4}}}, {}), unsupported, "f64"));
  EXPECT_TRUE(lacks_kernels(B{.x = {f32, Dims(6, 2)}}, "x has rank 6"));
  EXPECT_TRUE(lacks_kernels(B{.x = image, .bias = TensorDescriptor(f64)}, "bias has the type"));
  EXPECT_TRUE(lacks_kernels(
      B{.x = image, .saved_mean = TensorDescriptor(f16), .saved_inv_std = wanted}, "saved_mean"));
  EXPECT_TRUE(lacks_kernels(BatchnormInferenceDescriptor{.x = {f64, {4, 4}}, .variance = wanted},
                            "x has the type f64"));
  EXPECT_TRUE(lacks_kernels(BatchnormBackwardDescriptor{.x = {f64, {4, 4}}}, "has the type f64"));

  using R = ReductionDescriptor;
  EXPECT_TRUE(lacks_kernels(R{.mode = add, .x = {e4m3, {4}}, .axes = {0}}, "x has the type e4m3"));
  EXPECT_TRUE(lacks_kernels(R{.mode = max, .x = {e8m0, {4}}, .axes = {0}}, "x has the type e8m0"));
  EXPECT_TRUE(
      lacks_kernels(R{.mode = add, .x = image, .axes = {0}, .compute_type = i8}, "compute_type"));
  EXPECT_TRUE(
      lacks_kernels(SeqReductionDescriptor{.mode = max, .x = {e4m3, {2, 3, 4}}}, "x has the type"));

  using Q = QuantizeDescriptor;
  const auto typed = [](DataType element, DataType scale) {
    return Q{.x = image,
             .y = TensorDescriptor(element),
             .scale = TensorDescriptor(scale),
             .block = {.size = 32}};
  };
  EXPECT_TRUE(lacks_kernels(typed(f32, e8m0), "y has the type f32"));
  EXPECT_TRUE(lacks_kernels(typed(e4m3_fnuz, e8m0), "y has the type e4m3_fnuz"));
  EXPECT_TRUE(lacks_kernels(typed(e2m1, f32), "with f32 scales"));
  EXPECT_TRUE(lacks_kernels(typed(e4m3, bf16), "scale has the type bf16"));
  EXPECT_TRUE(
      lacks_kernels(Q{.format = BlockFormat::mxfp8, .x = {f64, {32}}}, "x has the type f64"));
  EXPECT_TRUE(lacks_kernels(
      Q{.format = BlockFormat::nvfp4, .x = image, .tensor_scale = TensorDescriptor(f16)},
      "tensor_scale has the type"));
}

TEST(Descriptor, TheWorkspaceOfAReductionIsAtMostFourMebibytes) {
  for_seeds(2000, [](Random& random) {
    const Dims dims = random_dims(random, 3, int64_t{1} << random.between(10, 32));
    const auto plan = make_plan(
        ReductionDescriptor{.mode = random.pick({add, max, ReduceMode::mul}),
                            .x = {random.pick({f16, f64}), dims, random_strides(random, dims)},
                            .axes = {static_cast<int>(random.between(0, 2))}});
    EXPECT_LE(plan->workspace_bytes(), std::size_t{4} << 20);
  });
}

TEST(Descriptor, NamesPrintAndParse) {
  EXPECT_EQ(to_string(ReduceMode::mul_no_zeros), "mul_no_zeros");
  EXPECT_EQ(*parse<DataType>("BF16"), bf16);
  EXPECT_EQ(*parse<BlockFormat>("mxfp8"), BlockFormat::mxfp8_e4m3);
  EXPECT_TRUE(refused(parse<ReduceMode>("median").status(), invalid, "norm2"));
  const std::string text = to_string(ReductionDescriptor{.mode = add, .x = image, .axes = {2, 3}});
  for (const char* part : {"mode: add", "f32", "[2, 8, 16, 64]", "axes: [2, 3]"})
    EXPECT_NE(text.find(part), std::string::npos) << text;
}

TEST(Descriptor, ValueThrowsTheStatus) {
  const auto plan = make_plan(ReductionDescriptor{});
  EXPECT_FALSE(plan);
  EXPECT_THROW(static_cast<void>(plan.value()), Error);
  EXPECT_FALSE(Result<int>(Status()).status());
}

template <class T>
concept Validates = requires(const T& value) { validate(value); };
static_assert(Validates<DequantizeDescriptor> && !Validates<ReductionPlan>);

// A reference into a temporary would dangle in a range-for.
static_assert(std::is_same_v<decltype(*parse<DataType>("")), DataType>);

}  // namespace
}  // namespace kernels::tests
