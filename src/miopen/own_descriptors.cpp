// Tensor and reduce descriptors, for programs without MIOpen.
#include "src/miopen/batchnorm/translate.hpp"
#include "src/miopen/reduce/translate.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <utility>

using namespace kernels;
using namespace kernels::miopen;

struct miopenTensorDescriptor {
  miopenDataType_t type = miopenFloat;
  TensorDescriptor tensor;
};

struct miopenReduceTensorDescriptor {
  Settings settings;
};

namespace {

constexpr const char* tensor_name = "the tensor descriptor";
constexpr const char* reduction_name = "the reduce descriptor";

template <class Int>
Dims positive(const Int* numbers, int rank, const char* name) {
  if (numbers == nullptr) throw InvalidValue(std::string("the ") + name + "s are null");
  if (rank < 1) throw InvalidValue("the rank is " + std::to_string(rank));
  for (const Int number : std::span(numbers, static_cast<std::size_t>(rank))) {
    if (number > 0 && std::in_range<std::int64_t>(number)) continue;
    bad_parameter(std::string("a ") + name + " is " + std::to_string(number) +
                  ", but must be from 1 to 2^63 - 1");
  }
  return {numbers, numbers + rank};
}

template <class Int>
void set(miopenTensorDescriptor_t tensor, miopenDataType_t type, int rank, const Int* dims,
         const Int* strides) {
  given(tensor, tensor_name);
  TensorDescriptor described(type_of(type), positive(dims, rank, "length"));
  if (strides != nullptr) described.set_stride(positive(strides, rank, "stride"));
  *tensor = {type, std::move(described)};
}

Dims strides_in(miopenTensorLayout_t layout, const Dims& dims) {
  if (layout >= miopenTensorNCHWc4 && layout <= miopenTensorCHWNc8) {
    not_implemented("the layout is a vectorized one");
  }
  const bool images = layout >= miopenTensorNCHW && layout <= miopenTensorCHWN;
  const bool volumes = layout == miopenTensorNCDHW || layout == miopenTensorNDHWC;
  if (dims.size() == 4 ? !images : dims.size() != 5 || !volumes) {
    bad_parameter("the layout " + std::to_string(layout) + " is not one for the rank " +
                  std::to_string(dims.size()));
  }
  if (layout == miopenTensorCHWN) {
    Dims strides = TensorDescriptor(DataType::f32, {dims[1], dims[2], dims[3], dims[0]}).strides();
    std::ranges::rotate(strides, strides.end() - 1);
    return strides;
  }
  const bool channels_last = layout == miopenTensorNHWC || layout == miopenTensorNDHWC;
  return TensorDescriptor(DataType::f32, dims,
                          channels_last ? Layout::channels_last : Layout::packed)
      .strides();
}

void get(const miopenTensorDescriptor& from, miopenDataType_t* type, int* dims, int* strides) {
  const auto require_ints = [](const Dims& numbers) {
    for (const std::int64_t number : numbers) {
      if (!std::in_range<int>(number)) bad_parameter(std::to_string(number) + " is beyond an int");
    }
  };
  if (dims != nullptr) require_ints(from.tensor.dims());
  if (strides != nullptr) require_ints(from.tensor.strides());
  if (type != nullptr) *type = from.type;
  if (dims != nullptr) std::ranges::copy(from.tensor.dims(), dims);
  if (strides != nullptr) std::ranges::copy(from.tensor.strides(), strides);
}

}  // namespace

Shape kernels::miopen::shape_of(miopenTensorDescriptor_t tensor) {
  Shape shape{tensor->type, tensor->tensor.rank()};
  check_rank(shape.rank);
  std::ranges::copy(tensor->tensor.dims(), shape.dims.begin());
  std::ranges::copy(tensor->tensor.strides(), shape.strides.begin());
  return shape;
}

Settings kernels::miopen::settings_of(miopenReduceTensorDescriptor_t reduction) {
  return reduction->settings;
}

miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t* tensor) {
  return guarded(__func__, [&] {
    given(tensor, tensor_name);
    *tensor = new miopenTensorDescriptor;
  });
}

miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensor) {
  delete tensor;
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                         int rank, const int* dims, const int* strides) {
  return guarded(__func__, [&] { set(tensor, type, rank, dims, strides); });
}

miopenStatus_t miopenSetTensorDescriptorV2(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                           int rank, const size_t* dims, const size_t* strides) {
  return guarded(__func__, [&] { set(tensor, type, rank, dims, strides); });
}

miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                           int n, int c, int h, int w) {
  return guarded(__func__,
                 [&] { set<int>(tensor, type, 4, std::array{n, c, h, w}.data(), nullptr); });
}

miopenStatus_t miopenSet4dTensorDescriptorEx(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                             int n, int c, int h, int w, int n_stride, int c_stride,
                                             int h_stride, int w_stride) {
  return guarded(__func__, [&] {
    set(tensor, type, 4, std::array{n, c, h, w}.data(),
        std::array{n_stride, c_stride, h_stride, w_stride}.data());
  });
}

miopenStatus_t miopenSetNdTensorDescriptorWithLayout(miopenTensorDescriptor_t tensor,
                                                     miopenDataType_t type,
                                                     miopenTensorLayout_t layout, const int* dims,
                                                     int rank) {
  return guarded(__func__, [&] {
    given(tensor, tensor_name);
    const Dims lengths = positive(dims, rank, "length");
    set(tensor, type, rank, lengths.data(), strides_in(layout, lengths).data());
  });
}

miopenStatus_t miopenGetTensorDescriptorSize(miopenTensorDescriptor_t tensor, int* rank) {
  return guarded(__func__,
                 [&] { *given(rank, "the rank") = given(tensor, tensor_name)->tensor.rank(); });
}

miopenStatus_t miopenGetTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t* type,
                                         int* dims, int* strides) {
  return guarded(__func__, [&] { get(*given(tensor, tensor_name), type, dims, strides); });
}

miopenStatus_t miopenGet4dTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t* type,
                                           int* n, int* c, int* h, int* w, int* n_stride,
                                           int* c_stride, int* h_stride, int* w_stride) {
  return guarded(__func__, [&] {
    const int rank = given(tensor, tensor_name)->tensor.rank();
    if (rank != 4) bad_parameter("the rank is " + std::to_string(rank) + ", not 4");
    const std::array places{n, c, h, w, n_stride, c_stride, h_stride, w_stride};
    for (int* place : places) given(place, "a length or stride");
    std::array<int, places.size()> numbers{};
    get(*tensor, given(type, "the type"), numbers.data(), &numbers[4]);
    for (std::size_t i = 0; i < places.size(); ++i) *places[i] = numbers[i];
  });
}

miopenStatus_t miopenGetTensorNumBytes(miopenTensorDescriptor_t tensor, size_t* bytes) {
  return guarded(__func__, [&] {
    *given(bytes, "the size") = given(tensor, tensor_name)->tensor.size_bytes();
  });
}

miopenStatus_t miopenDeriveBNTensorDescriptor(miopenTensorDescriptor_t parameter_tensor,
                                              miopenTensorDescriptor_t x_tensor,
                                              miopenBatchNormMode_t mode) {
  return guarded(__func__, [&] {
    const Shape x = shape_of(given(x_tensor, "x's descriptor"));
    set<std::int64_t>(parameter_tensor, miopenFloat, x.rank, parameter_dims(x, mode).data(),
                      nullptr);
  });
}

miopenStatus_t miopenCreateReduceTensorDescriptor(miopenReduceTensorDescriptor_t* reduction) {
  return guarded(__func__, [&] {
    given(reduction, reduction_name);
    *reduction = new miopenReduceTensorDescriptor;
  });
}

miopenStatus_t miopenDestroyReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduction) {
  delete reduction;
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduction,
                                               miopenReduceTensorOp_t operation,
                                               miopenDataType_t compute_type,
                                               miopenNanPropagation_t nan,
                                               miopenReduceTensorIndices_t indices,
                                               miopenIndicesType_t indices_type) {
  return guarded(__func__, [&] {
    const Settings settings{operation, compute_type, nan, indices, indices_type};
    check_settings(settings);
    given(reduction, reduction_name)->settings = settings;
  });
}

miopenStatus_t miopenGetReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduction,
                                               miopenReduceTensorOp_t* operation,
                                               miopenDataType_t* compute_type,
                                               miopenNanPropagation_t* nan,
                                               miopenReduceTensorIndices_t* indices,
                                               miopenIndicesType_t* indices_type) {
  return guarded(__func__, [&] {
    const Settings& s = given(reduction, reduction_name)->settings;
    std::tie(*given(operation, "the operation"), *given(compute_type, "the compute type"),
             *given(nan, "the NaN option"), *given(indices, "the indices option"),
             *given(indices_type, "the type of the indices")) =
        std::tie(s.operation, s.compute_type, s.nan, s.indices, s.indices_type);
  });
}
