// Changes JSON by its values. Changes of bytes alone would seldom get past the parser.
#include "tools/harness/random.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

namespace kernels::fuzz {
namespace {

using nlohmann::json;
using tools::Random;

constexpr int deepest = 16;

void list_values(json& value, std::vector<json*>& values, int depth = 0) {
  values.push_back(&value);
  if (!value.is_structured() || depth == deepest) return;
  for (json& part : value) list_values(part, values, depth + 1);
}

std::string text_of(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

/// libFuzzer knows the words that the code has compared its input with.
std::string mutated(std::string word) {
  const std::size_t size = word.size();
  word.resize(size + 24);
  word.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(word.data()), size, word.size()));
  return word;
}

json any_number(Random& random) {
  return random.pick<json>(
      {random.between(-2, 40), random.between(0, 4),
       (std::int64_t{1} << random.between(0, 62)) + random.between(-1, 1),
       random.pick<json>({std::numeric_limits<std::int64_t>::min(), ~std::uint64_t{0},
                          std::numeric_limits<std::int64_t>::max(), 0.5, 1e-50, 1e39, 1e300})});
}

void mutate(Random& random, json& root) {
  std::vector<json*> values;
  list_values(root, values);
  const auto any = [&] { return values[random.between(0, std::ssize(values) - 1)]; };
  json& value = *any();
  const json other = *any();

  if (random.one_in(8)) {
    value = random.pick<json>({other, other, nullptr, true, "", json::array(), json::object()});
  } else if (value.is_string()) {
    // A checkpoint's metadata is JSON within a string.
    json inner = json::parse(value.get<std::string>(), nullptr, false);
    if (inner.is_object()) mutate(random, inner);
    value = inner.is_object() ? text_of(inner) : mutated(value);
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (!value.is_structured()) {
    value = any_number(random);
  } else if (value.empty()) {
    value = other;
  } else {
    const auto part = std::next(value.begin(), random.between(0, std::ssize(value) - 1));
    if (random.one_in(2)) {
      value.erase(part);
    } else if (value.is_array()) {
      value.push_back(json(*part));
    } else if (other.is_object() && !other.empty()) {
      const auto lent = std::next(other.begin(), random.between(0, std::ssize(other) - 1));
      value[lent.key()] = *lent;
    } else {
      value[mutated(part.key())] = json(*part);
    }
  }
}

}  // namespace
}  // namespace kernels::fuzz

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t capacity, unsigned seed) {
  using namespace kernels::fuzz;
  Random random(seed);
  json document = json::parse(data, data + size, nullptr, false);
  if (document.is_discarded() || random.one_in(8)) return LLVMFuzzerMutate(data, size, capacity);
  mutate(random, document);
  const std::string text = text_of(document).substr(0, capacity);
  std::ranges::copy(text, data);
  return text.size();
}
