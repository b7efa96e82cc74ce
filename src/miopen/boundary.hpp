// Refusals are exceptions inside, and statuses at the C boundary.
#pragma once

#include <miopen/miopen.h>
#include <kernels/status.hpp>

#include <cstdio>
#include <new>
#include <string>

namespace kernels::miopen {

/// For the status that no StatusCode stands for.
class InvalidValue : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

[[noreturn]] inline void bad_parameter(const std::string& cause) {
  throw Error({StatusCode::invalid_value, cause});
}

[[noreturn]] inline void not_implemented(const std::string& cause) {
  throw Error({StatusCode::not_supported, cause});
}

template <class T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr) bad_parameter(std::string(name) + " is null");
  return pointer;
}

/// A status cannot carry its cause, so that goes to stderr, as MIOpen's do.
template <class Body>
miopenStatus_t guarded(const char* function, const Body& body) {
  const auto failure = [&](miopenStatus_t status, const std::exception& error) {
    std::fprintf(stderr, "kernels: %s: %s\n", function, error.what());
    return status;
  };
  try {
    body();
    return miopenStatusSuccess;
  } catch (const Error& error) {
    const StatusCode code = error.status().code();
    if (code == StatusCode::device_error) return failure(miopenStatusInternalError, error);
    return failure(
        code == StatusCode::not_supported ? miopenStatusNotImplemented : miopenStatusBadParm,
        error);
  } catch (const InvalidValue& error) {
    return failure(miopenStatusInvalidValue, error);
  } catch (const std::bad_alloc& error) {
    return failure(miopenStatusAllocFailed, error);
  } catch (const std::exception& error) {
    return failure(miopenStatusUnknownError, error);
  }
}

}  // namespace kernels::miopen
