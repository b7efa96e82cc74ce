// Safetensors files, one tensor at a time: 8 bytes that give a header's length, the header in JSON,
// and the tensors' bytes, row-major and without gaps. Errors throw BadInput.
#pragma once

#include "tools/driver/input_file.hpp"
#include "tools/driver/staged_file.hpp"
#include "tools/harness/tensor.hpp"

#include <cstdint>
#include <map>
#include <string>

namespace kernels::driver {

using tools::Bytes;

struct Entry {
  /// The format's own name, such as "BF16". It may be one that we do not know.
  std::string dtype;
  Dims shape;
  std::uint64_t bytes = 0;
  /// From the end of the header.
  std::uint64_t offset = 0;

  /// `unset` for a type that no operation takes.
  DataType type() const;
};

/// How a tensor with these dims is stored. Floats of 8 bits and fewer become U8, and
/// where elements are narrower than that, the last dim counts bytes.
Entry entry_for(const TensorDescriptor& tensor);

struct Header {
  std::map<std::string, Entry> entries;
  std::map<std::string, std::string> metadata;
};

/// Any number of threads can read at once.
class Reader {
 public:
  /// Checks the whole header against the file.
  explicit Reader(const std::string& path);

  const std::string& path() const { return file_.path(); }
  const Header& header() const { return header_; }
  const Entry& entry(const std::string& name) const;
  /// At most `most` of its bytes, from the byte `first` on.
  Bytes read(const std::string& name, std::uint64_t first = 0,
             std::uint64_t most = UINT64_MAX) const;
  /// As many as `bytes` has room for.
  void read_into(Bytes& bytes, const std::string& name, std::uint64_t first) const;

 private:
  InputFile file_;
  Header header_;
  std::uint64_t data_start_ = 0;
};

/// Any number of threads can write at once.
class Writer {
 public:
  /// Gives the entries their offsets. The caller commits the file.
  Writer(StagedFile& file, Header header);

  const Header& header() const { return header_; }
  /// A tensor's bytes, from the byte `first` on.
  void write(const std::string& name, const Bytes& bytes, std::uint64_t first = 0);
  /// Copies in chunks, so that a tensor of any size passes through.
  void copy(const std::string& name, const Reader& from);
  std::uint64_t size() const { return size_; }

 private:
  StagedFile& file_;
  Header header_;
  std::uint64_t data_start_ = 0;
  std::uint64_t size_ = 0;
};

/// A name from a file, in quotes, with control characters escaped. A very long one is shortened.
std::string in_quotes(const std::string& name);

}  // namespace kernels::driver
