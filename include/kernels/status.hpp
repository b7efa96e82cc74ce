// Errors are returned, never printed.
#pragma once

#include <kernels/export.hpp>

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace kernels {

enum class KERNELS_API StatusCode {
  success,
  attribute_not_set,  ///< A tensor, mode or block size is missing.
  invalid_value,      ///< A field or argument is out of range, or contradicts another.
  not_supported,      ///< The request is valid, but the library has no kernel for it.
  device_error,       ///< There is no GPU, or its runtime refused a call.
};

/// A code, and for an error one sentence that names the field and its value.
class [[nodiscard]] Status {
 public:
  /// Success.
  Status() = default;
  Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == StatusCode::success; }
  explicit operator bool() const { return ok(); }
  StatusCode code() const { return code_; }
  const std::string& message() const { return message_; }

  /// Throws Error unless ok().
  void throw_if_error() const;

 private:
  StatusCode code_ = StatusCode::success;
  std::string message_;
};

/// A failed Status as an exception, for callers who ask for one.
class KERNELS_API Error : public std::runtime_error {
 public:
  explicit Error(const Status& status)
      : std::runtime_error(status.message()), code_(status.code()) {}

  Status status() const { return {code_, what()}; }

 private:
  StatusCode code_;
};

inline void Status::throw_if_error() const {
  if (!ok()) throw Error(*this);
}

/// A value, or the Status that says why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status error)
      : status_(error
                    ? Status(StatusCode::invalid_value, "a Result has neither a value nor an error")
                    : std::move(error)) {}

  bool ok() const { return value_.has_value(); }
  explicit operator bool() const { return ok(); }
  const Status& status() const& { return status_; }
  Status status() && { return std::move(status_); }

  /// The value. These throw Error when there is none.
  const T& value() const& {
    if (!value_) throw Error(status_);
    return *value_;
  }
  T value() && {
    if (!value_) throw Error(status_);
    return std::move(*value_);
  }
  const T& operator*() const& { return value(); }
  T operator*() && { return std::move(*this).value(); }
  const T* operator->() const { return &value(); }

 private:
  std::optional<T> value_;
  Status status_;
};

}  // namespace kernels
