// An array in device memory, so that the examples can be about the library.
#pragma once

#include <hip/hip_runtime.h>

#include <cstddef>
#include <iostream>
#include <stdexcept>
#include <vector>

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t count) : count_(count) { check(hipMalloc(&data_, bytes())); }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    check(hipMemcpy(data_, values.data(), bytes(), hipMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { static_cast<void>(hipFree(data_)); }

  T* data() const { return data_; }
  std::size_t bytes() const { return count_ * sizeof(T); }

  /// Waits for the default stream.
  void print(const char* label) const {
    std::vector<T> values(count_);
    check(hipMemcpy(values.data(), data_, bytes(), hipMemcpyDeviceToHost));
    std::cout << label << ':';
    for (const T value : values) std::cout << ' ' << +value;
    std::cout << '\n';
  }

 private:
  static void check(hipError_t error) {
    if (error != hipSuccess) throw std::runtime_error(hipGetErrorString(error));
  }

  T* data_ = nullptr;
  std::size_t count_;
};
