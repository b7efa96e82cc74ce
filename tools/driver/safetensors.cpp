#include "tools/driver/safetensors.hpp"

#include "tools/driver/json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <string_view>
#include <utility>

namespace kernels::driver {
namespace {

using nlohmann::json;
using std::uint64_t;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr const char* metadata_key = "__metadata__";
/// The format's own limit.
constexpr uint64_t max_header_bytes = 100'000'000;
/// NumPy's limit.
constexpr std::size_t max_dims = 64;

struct Dtype {
  std::string_view name;
  int bits;
  DataType type = DataType::unset;
};

constexpr auto dtypes = std::to_array<Dtype>({{"F16", 16, DataType::f16},
                                              {"BF16", 16, DataType::bf16},
                                              {"F32", 32, DataType::f32},
                                              {"F64", 64, DataType::f64},
                                              {"I8", 8, DataType::i8},
                                              {"I32", 32, DataType::i32},
                                              {"I64", 64, DataType::i64},
                                              {"BOOL", 8, DataType::boolean},
                                              {"U8", 8, DataType::u8},
                                              {"I16", 16},
                                              {"U16", 16},
                                              {"U32", 32},
                                              {"U64", 64},
                                              {"C64", 64},
                                              {"F8_E4M3", 8},
                                              {"F8_E5M2", 8},
                                              {"F8_E8M0", 8},
                                              {"F6_E2M3", 6},
                                              {"F6_E3M2", 6},
                                              {"F4", 4}});

/// An unknown one has 0 bits.
Dtype dtype_named(std::string_view name) {
  for (const Dtype& dtype : dtypes) {
    if (dtype.name == name) return dtype;
  }
  return {name, 0};
}

bool is_counts(const json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), [](const json& count) {
           return count.is_number_unsigned() &&
                  count.get<uint64_t>() <= std::numeric_limits<std::int64_t>::max();
         });
}

/// Saturates.
uint64_t bits_in(const Dims& shape, int element_bits) {
  auto bits = static_cast<uint64_t>(element_bits);
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(bits, extent, &bits)) bits = std::numeric_limits<uint64_t>::max();
  }
  return bits;
}

Entry parse_entry(const std::string& name, const json& value) {
  const std::string tensor = "the tensor " + in_quotes(name);
  const auto field = [&](const char* key) -> const json& {
    require(value.contains(key), fmt::format("{} has no {}", tensor, key));
    return value[key];
  };
  require(field("dtype").is_string(), tensor + " has a dtype that is no string");
  require(is_counts(field("shape")), tensor + " has a shape that is no list of counts");
  require(field("shape").size() <= max_dims, fmt::format("{} has {} dims, and the limit is {}",
                                                         tensor, field("shape").size(), max_dims));
  const json& range = field("data_offsets");
  require(is_counts(range) && range.size() == 2 && range[0] <= range[1],
          tensor + " has data_offsets that are no range");

  Entry entry{.dtype = value["dtype"], .shape = value["shape"], .offset = range[0]};
  entry.bytes = range[1].get<uint64_t>() - entry.offset;
  const int bits = dtype_named(entry.dtype).bits;
  const uint64_t needed = bits_in(entry.shape, bits);
  require(bits == 0 || (needed % 8 == 0 && needed / 8 == entry.bytes),
          fmt::format("{} is {} [{}], which does not come to its {} bytes", tensor, entry.dtype,
                      fmt::join(entry.shape, ", "), entry.bytes));
  return entry;
}

Header parse_header(const std::string& text) {
  const json document = parse_strictly(text, "its header");
  Header header;
  for (const auto& [name, value] : document.items()) {
    if (name != metadata_key) {
      header.entries[name] = parse_entry(name, value);
    } else if (!value.is_null()) {
      require(value.is_object() && std::all_of(value.begin(), value.end(),
                                               [](const json& v) { return v.is_string(); }),
              "its metadata is not a map of strings");
      value.get_to(header.metadata);
    }
  }
  return header;
}

/// Names the files that get mistaken for a checkpoint.
std::string why_no_length(std::string_view start) {
  if (start == "version ")
    return "it looks like a Git LFS pointer, whose file `git lfs pull` fetches";
  if (start.starts_with("PK\3\4")) return "it is a zip archive, such as torch.save writes";
  if (start.starts_with("GGUF")) return "it is a GGUF file";
  return "its first 8 bytes are not the length of a header";
}

void check_extents(const Header& header, uint64_t data_bytes) {
  std::multimap<std::pair<uint64_t, uint64_t>, std::string> by_offset;
  for (const auto& [name, entry] : header.entries)
    by_offset.emplace(std::pair(entry.offset, entry.bytes), name);
  uint64_t end = 0;
  for (const auto& [range, name] : by_offset) {
    require(
        range.first == end,
        fmt::format("the tensor {} starts at byte {} of the data, but the one before it ends at {}",
                    in_quotes(name), range.first, end));
    end += range.second;
  }
  require(
      end <= data_bytes,
      fmt::format("it is cut off: its tensors take {} bytes, and it holds {}", end, data_bytes));
  require(end == data_bytes,
          fmt::format("it has {} bytes after its last tensor", data_bytes - end));
}

}  // namespace

DataType Entry::type() const { return dtype_named(dtype).type; }

Entry entry_for(const TensorDescriptor& tensor) {
  Entry entry{.dtype = "U8", .shape = tensor.dims()};
  for (const Dtype& dtype : dtypes) {
    if (dtype.type == tensor.data_type()) entry.dtype = dtype.name;
  }
  const int bits = bits_of(tensor.data_type());
  if (bits < 8)
    entry.shape.back() = entry.shape.back() / 8 * bits + (entry.shape.back() % 8 * bits + 7) / 8;
  entry.bytes = bits_in(entry.shape, std::max(bits, 8)) / 8;
  return entry;
}

Reader::Reader(const std::string& path) : file_(path) {
  const uint64_t size = file_.size();
  try {
    uint64_t length = 0;
    require(size >= sizeof(length), fmt::format("it is cut off at {} bytes", size));
    file_.read(0, &length, sizeof(length));
    require(length <= max_header_bytes,
            why_no_length({reinterpret_cast<const char*>(&length), sizeof(length)}));
    data_start_ = sizeof(length) + length;
    require(data_start_ <= size,
            fmt::format("it is cut off at {} bytes, within a header of {}", size, length));
    std::string text(length, ' ');
    file_.read(sizeof(length), text.data(), length);
    header_ = parse_header(text);
    check_extents(header_, size - data_start_);
  } catch (const BadInput& cause) {
    throw BadInput(fmt::format("{} is not a valid safetensors file: {}", path, cause.what()));
  }
}

const Entry& Reader::entry(const std::string& name) const {
  const auto found = header_.entries.find(name);
  if (found != header_.entries.end()) return found->second;
  throw BadInput(fmt::format("{} has no tensor {}", path(), in_quotes(name)));
}

Bytes Reader::read(const std::string& name, uint64_t first, uint64_t most) const {
  Bytes bytes(std::min(entry(name).bytes - first, most));
  read_into(bytes, name, first);
  return bytes;
}

void Reader::read_into(Bytes& bytes, const std::string& name, uint64_t first) const {
  if (first + bytes.size() > entry(name).bytes)
    throw std::logic_error("a read passes the end of " + in_quotes(name));
  file_.read(data_start_ + entry(name).offset + first, bytes.data(), bytes.size());
}

Writer::Writer(StagedFile& file, Header header) : file_(file), header_(std::move(header)) {
  // With the widest types first, every tensor is aligned.
  std::multimap<int, std::string, std::greater<>> by_width;
  for (const auto& [name, entry] : header_.entries)
    by_width.emplace(dtype_named(entry.dtype).bits, name);

  json document = json::object();
  if (!header_.metadata.empty()) document[metadata_key] = header_.metadata;
  uint64_t end = 0;
  for (const auto& [bits, name] : by_width) {
    Entry& entry = header_.entries.at(name);
    entry.offset = std::exchange(end, end + entry.bytes);
    document[name] = {
        {"dtype", entry.dtype}, {"shape", entry.shape}, {"data_offsets", {entry.offset, end}}};
  }
  std::string text = document.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  require(length <= max_header_bytes, "the output's header would pass the format's limit");
  data_start_ = sizeof(length) + length;
  size_ = data_start_ + end;
  file_.reserve(size_);
  file_.write(0, &length, sizeof(length));
  file_.write(sizeof(length), text.data(), length);
}

void Writer::write(const std::string& name, const Bytes& bytes, uint64_t first) {
  const Entry& entry = header_.entries.at(name);
  if (first + bytes.size() > entry.bytes)
    throw std::logic_error("a write passes the end of " + in_quotes(name));
  file_.write(data_start_ + entry.offset + first, bytes.data(), bytes.size());
}

void Writer::copy(const std::string& name, const Reader& from) {
  constexpr uint64_t chunk_bytes = 1 << 20;
  for (uint64_t first = 0; first < from.entry(name).bytes; first += chunk_bytes)
    write(name, from.read(name, first, chunk_bytes), first);
}

std::string in_quotes(const std::string& name) {
  return detail::printable(json(name).dump(-1, ' ', false, json::error_handler_t::replace), 300);
}

}  // namespace kernels::driver
