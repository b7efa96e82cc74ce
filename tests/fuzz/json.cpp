// Documents and hipDNN's graphs.
#include "tests/fuzz/properties.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto document = kernels::from_json({reinterpret_cast<const char*>(data), size});
  if (document) kernels::fuzz::exercise(*document);
  return 0;
}
