#include "tools/driver/spelling.hpp"

#include "src/core/names.hpp"
#include "tools/driver/bad_input.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <iterator>
#include <sstream>
#include <string_view>

namespace kernels::driver {
namespace {

struct Synonyms {
  const char* own;
  const char* others;
};

constexpr auto synonyms = std::to_array<Synonyms>({{"f16", "half fp16 float16"},
                                                   {"bf16", "bfloat16 bfp16"},
                                                   {"f32", "float fp32 float32"},
                                                   {"f64", "double fp64 float64"},
                                                   {"bool", "boolean"},
                                                   {"u8", "uint8"},
                                                   {"i8", "int8"},
                                                   {"i32", "int32"},
                                                   {"i64", "int64"},
                                                   {"packed", "nchw ncdhw contiguous"},
                                                   {"channels_last", "nhwc ndhwc"},
                                                   {"add", "sum"},
                                                   {"avg", "mean"},
                                                   {"mul", "prod"},
                                                   {"variance", "var"},
                                                   {"identity", "none"},
                                                   {"swish", "silu"},
                                                   {"hard_swish", "hardswish"}});

/// Passes over `mark` and the spaces after it, if it comes next.
bool skip(std::string_view& rest, std::string_view mark) {
  if (!rest.starts_with(mark)) return false;
  rest.remove_prefix(std::min(rest.find_first_not_of(' ', mark.size()), rest.size()));
  return true;
}

}  // namespace

std::vector<std::string> words_of(const std::string& line) {
  std::istringstream words(line);
  return {std::istream_iterator<std::string>(words), {}};
}

template <class Int>
std::vector<Int> parse_list(const std::string& flag, const std::string& text) {
  std::string_view rest = text;
  skip(rest, "");
  const std::string_view closing = skip(rest, "[") ? "]" : skip(rest, "(") ? ")" : "";
  for (std::vector<Int> numbers;;) {
    const auto [next, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), numbers.emplace_back());
    if (error == std::errc::result_out_of_range)
      throw BadInput(fmt::format("{} is '{}', which has too large a number", flag, text));
    if (error != std::errc()) break;
    rest.remove_prefix(static_cast<std::size_t>(next - rest.data()));
    skip(rest, "");
    // Python prints a tuple of one as (8,).
    if (rest == closing || (closing == ")" && rest == ",)")) return numbers;
    if (!skip(rest, ",") && !skip(rest, "x") && !skip(rest, "X") && !skip(rest, "×")) break;
  }
  throw BadInput(
      fmt::format("{} is '{}', but must be whole numbers between commas or x's", flag, text));
}

template std::vector<int> parse_list(const std::string&, const std::string&);
template Dims parse_list(const std::string&, const std::string&);

std::string own_name_for(const std::string& name) {
  std::string plain = detail::lower_case(name);
  std::ranges::replace(plain, '-', '_');
  if (plain.starts_with("torch.")) plain.erase(0, plain.find('.') + 1);
  for (const auto& [own, others] : synonyms) {
    if (std::ranges::count(words_of(others), plain) != 0) return own;
  }
  return plain;
}

}  // namespace kernels::driver
