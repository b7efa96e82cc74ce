// One thread's part of a folder's conversion. It reads a chunk of a matrix's rows, runs it on the
// device, checks it and writes it, while other workers do the same with other matrices.
#pragma once

#include "tools/driver/folder/folder_conversion.hpp"
#include "tools/driver/folder/folder_writer.hpp"
#include "tools/harness/device.hpp"

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kernels::driver {

/// What the workers of a conversion share.
struct SharedWork {
  const ModelFolder& input;
  FolderWriter& output;
  bool checks_all;
  /// Of the input's tensors.
  std::atomic<std::uint64_t> bytes_done = 0;
  /// Set after an error. The workers then end with their present chunks.
  std::atomic<bool> stopped = false;
};

/// Its memory is that of one chunk, on the host and on the device, and serves every chunk.
class Worker {
 public:
  explicit Worker(SharedWork& shared) : shared_(shared) {}

  void copy(const std::string& tensor);
  void convert(const JobGroup& group);

  /// The least signal-to-noise ratio in each quantized weight's checked rows, in decibels.
  const std::map<std::string, double>& qualities() const { return qualities_; }

 private:
  /// Rows of a matrix, from a multiple of its `block_rows` on.
  struct Rows {
    std::int64_t first;
    std::int64_t count;
  };

  static std::vector<Rows> chunks_of(const MatrixJob& job);
  Rows sample_of(const MatrixJob& job) const;

  float amax_of(const JobGroup& group);
  void convert(const MatrixJob& job, const Tensors& given);
  void read(const MatrixJob& job, const Problem& problem, const Rows& rows);
  void run(const Problem& problem);
  void check_rows(const MatrixJob& job, const Rows& in_chunk);

  SharedWork& shared_;
  Tensors inputs_;
  Tensors outputs_;
  std::map<std::string, tools::DeviceBuffer> on_device_;
  std::map<std::string, double> qualities_;
};

}  // namespace kernels::driver
