// Our FP8 blocks as the operands of cuBLASLt's block-scaled product.
#include <cublasLt.h>

#include "tests/support/quantization.hpp"

#include <memory>
#include <stdexcept>

namespace kernels::tests {
namespace {

void require_success(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasLtGetStatusString(status));
}

template <class Object, class... Parameters, class... Arguments>
std::shared_ptr<Object> create(cublasStatus_t (*make)(Object**, Parameters...),
                               cublasStatus_t (*destroy)(Object*), Arguments... arguments) {
  Object* object = nullptr;
  require_success(make(&object, arguments...));
  return {object, destroy};
}

/// A row-major matrix with blocks along its rows, quantized on the device.
class Operand {
 public:
  Operand(BlockFormat format, const Dims& dims, std::uint64_t seed)
      : descriptor_(descriptor_for(format, dims)),
        tensors_(descriptor_, tools::random_inputs(descriptor_, seed)) {
    tensors_.execute();
    DequantizeDescriptor reverse = reverse_of(descriptor_);
    reverse.y.set_data_type(f32);
    values = run_checked(reverse, inputs_of_reverse({}, tensors_.outputs())).at("y").values();
  }

  void* pointer(const char* name) const { return tensors_.pointers().at(name); }
  int64_t rows() const { return descriptor_.x.dims()[0]; }
  int64_t inner_size() const { return descriptor_.x.dims()[1]; }

  cublasLtMatmulMatrixScale_t scale_mode() const {
    return descriptor_.format == BlockFormat::fp8_1x128
               ? CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F
               : CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
  }

  /// To cuBLAS, which is column-major, it is the transpose.
  auto layout() const {
    return create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, CUDA_R_8F_E4M3,
                  inner_size(), rows(), inner_size());
  }

  Values values;

 private:
  /// With the scales' strides that docs/quantization.md gives for cuBLAS.
  static QuantizeDescriptor descriptor_for(BlockFormat format, const Dims& dims) {
    QuantizeDescriptor d = *infer(QuantizeDescriptor{.format = format, .x = {bf16, dims}});
    const int64_t padded = (d.scale.dims()[1] + 3) / 4 * 4;
    d.scale.set_stride(format == BlockFormat::fp8_1x128 ? Dims{1, dims[0]} : Dims{padded, 1});
    return d;
  }

  QuantizeDescriptor descriptor_;
  tools::DeviceTensors tensors_;
};

/// b times the transpose of a, row-major.
Tensor product_by_cublas(const Operand& a, const Operand& b) {
  const auto handle = create(cublasLtCreate, cublasLtDestroy);
  const auto product =
      create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, const auto value) {
    require_success(cublasLtMatmulDescSetAttribute(
        product.get(), attribute, static_cast<const void*>(&value), sizeof(value)));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, a.scale_mode());
  set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, b.scale_mode());
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, a.pointer("scale"));
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, b.pointer("scale"));

  Tensor result(TensorDescriptor(f32, {b.rows(), a.rows()}));
  const auto layout = create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, CUDA_R_32F,
                             a.rows(), b.rows(), a.rows());
  const tools::DeviceBuffer out(result.bytes.size());
  const tools::DeviceBuffer workspace(std::size_t{32} << 20);
  const float alpha = 1;
  const float beta = 0;
  require_success(cublasLtMatmul(handle.get(), product.get(), &alpha, a.pointer("y"),
                                 a.layout().get(), b.pointer("y"), b.layout().get(), &beta,
                                 out.data(), layout.get(), out.data(), layout.get(), nullptr,
                                 workspace.data(), workspace.size(), nullptr));
  result.bytes = out.download();
  return result;
}

TEST(CublasGpu, MultipliesOurFp8Blocks) {
  cudaDeviceProp device{};
  ASSERT_EQ(cudaGetDeviceProperties(&device, 0), cudaSuccess);
  if (device.major != 9) GTEST_SKIP() << "These scale modes need compute capability 9.0.";

  // Seven blocks to a row, so that the square blocks' scales have gaps.
  constexpr int64_t inner_size = 896;
  const Operand activations(BlockFormat::fp8_1x128, {200, inner_size}, 1);
  for (const BlockFormat format : {BlockFormat::fp8_128x128, BlockFormat::fp8_1x128}) {
    const Operand weights(format, {384, inner_size}, 2);
    const Values actual = product_by_cublas(weights, activations).values();
    for (int64_t i = 0; i < std::ssize(actual); ++i) {
      double sum = 0;
      double magnitudes = 0;
      for (int64_t k = 0; k < inner_size; ++k) {
        const double term = activations.values[i / weights.rows() * inner_size + k] *
                            weights.values[i % weights.rows() * inner_size + k];
        sum += term;
        magnitudes += std::fabs(term);
      }
      // Within a block, the tensor cores cut each of the 128 terms to about 14 bits of the
      // greatest.
      ASSERT_NEAR(actual[i], sum, 128 * 0x1p-14 * magnitudes) << format << ", element " << i;
    }
  }
}

}  // namespace
}  // namespace kernels::tests
