#include "tools/driver/folder/worker.hpp"

#include "kernels/formats/quantized_tensor.hpp"
#include "tools/harness/check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace kernels::driver {
namespace {

using std::int64_t;

/// A transfer of so many runs at full speed.
constexpr int64_t chunk_elements = 4 << 20;
/// The CPU reference takes about as long for these as a large matrix takes to be read.
constexpr int64_t sample_elements = 16 << 10;

/// As many whole blocks of rows as have `elements`, and at least one.
int64_t rows_with(int64_t elements, const MatrixJob& job) {
  const int64_t per_block = job.problem_for(job.block_rows).operands()[0].tensor.element_count();
  return std::max<int64_t>(elements / per_block, 1) * job.block_rows;
}

/// Where a row begins in each operand, as that is the operand's size for the rows before.
std::map<std::string, std::size_t> offsets_of(const MatrixJob& job, int64_t row) {
  std::map<std::string, std::size_t> offsets;
  for (const tools::Operand& operand : job.problem_for(row).operands()) {
    const bool has_rows = job.inputs.contains(operand.name) || job.outputs.contains(operand.name);
    offsets[operand.name] = has_rows ? operand.tensor.size_bytes() : 0;
  }
  return offsets;
}

bool has_nan(const Tensor& scales) {
  const DataType type = scales.descriptor.data_type();
  if (type == DataType::f32) return !tools::all_below(HUGE_VAL, type, scales.bytes);
  const std::uint8_t nan = type == DataType::e8m0 ? 0xFF : 0x7F;
  return std::memchr(scales.bytes.data(), nan, scales.bytes.size()) != nullptr;
}

[[noreturn]] void refuse_non_finite(const MatrixJob& job) {
  throw BadInput(fmt::format(
      "the tensor {} holds NaN or an infinity, which would spoil the values beside it: to copy it "
      "as it is, give it to --skip",
      in_quotes(job.name())));
}

void require_right(const MatrixJob& job, const Problem& problem, const Tensors& inputs,
                   const Tensors& outputs) {
  const tools::Verdict verdict = check(problem, inputs, outputs);
  if (!verdict.ok())
    throw std::runtime_error(
        fmt::format("WRONG in {}: {}", in_quotes(job.name()), verdict.mismatch));
}

}  // namespace

void Worker::copy(const std::string& tensor) {
  shared_.output.shard_for(tensor).copy(tensor, shared_.input.reader_of(tensor));
  shared_.bytes_done += shared_.input.entry(tensor).bytes;
}

void Worker::convert(const JobGroup& group) {
  if (group.front().global_scale.empty()) {
    for (const MatrixJob& job : group) convert(job, job.given);
    return;
  }
  constexpr float nvfp4_range = 6 * 448;
  const float amax = amax_of(group);
  const float global_scale =
      amax == 0 ? 1 : std::min(nvfp4_range / amax, 1 / detail::min_tensor_scale);
  const TensorDescriptor one(DataType::f32, {1});
  for (const MatrixJob& job : group) {
    convert(job, {{"tensor_scale", Tensor(one, {1 / global_scale})}});
    shared_.output.shard_for(job.name()).write(job.global_scale, Tensor(one, {global_scale}).bytes);
  }
}

std::vector<Worker::Rows> Worker::chunks_of(const MatrixJob& job) {
  const int64_t step = rows_with(chunk_elements, job);
  std::vector<Rows> chunks;
  for (int64_t first = 0; first < job.rows; first += step)
    chunks.push_back({first, std::min(step, job.rows - first)});
  return chunks;
}

/// The rows to check. Their place differs from matrix to matrix, and is the same on every run.
Worker::Rows Worker::sample_of(const MatrixJob& job) const {
  if (shared_.checks_all) return {0, job.rows};
  const int64_t step = rows_with(sample_elements, job);
  const auto samples = static_cast<std::size_t>((job.rows + step - 1) / step);
  const auto first = static_cast<int64_t>(std::hash<std::string>()(job.name()) % samples) * step;
  return {first, std::min(step, job.rows - first)};
}

float Worker::amax_of(const JobGroup& group) {
  double amax = 0;
  for (const MatrixJob& job : group) {
    for (const Rows& chunk : chunks_of(job)) {
      if (shared_.stopped) return 0;
      read(job, job.problem_for(chunk.count), chunk);
      const Problem problem(ReductionDescriptor{
          .mode = ReduceMode::amax, .x = inputs_.at("x").descriptor, .y = {DataType::f32, {1, 1}}});
      run(problem);
      if (shared_.checks_all)
        require_right(job, problem, {{"x", inputs_.at("x")}}, {{"y", outputs_.at("y")}});
      if (!std::isfinite(outputs_.at("y").at(0))) refuse_non_finite(job);
      amax = std::max(amax, outputs_.at("y").at(0));
    }
  }
  return static_cast<float>(amax);
}

void Worker::convert(const MatrixJob& job, const Tensors& given) {
  for (const auto& [name, tensor] : given) inputs_[name] = tensor;
  const Rows sample = sample_of(job);
  for (const Rows& chunk : chunks_of(job)) {
    if (shared_.stopped) return;
    const Problem problem = job.problem_for(chunk.count);
    read(job, problem, chunk);
    run(problem);
    if (job.outputs.contains("scale") && has_nan(outputs_.at("scale"))) refuse_non_finite(job);

    const int64_t first = std::max(sample.first, chunk.first);
    const int64_t end = std::min(sample.first + sample.count, chunk.first + chunk.count);
    if (first < end) check_rows(job, {first - chunk.first, end - first});

    const auto offsets = offsets_of(job, chunk.first);
    for (const auto& [operand, name] : job.outputs)
      shared_.output.shard_for(job.name())
          .write(name, outputs_.at(operand).bytes, offsets.at(operand));
    shared_.bytes_done += inputs_.at("x").bytes.size();
  }
}

void Worker::read(const MatrixJob& job, const Problem& problem, const Rows& rows) {
  const auto offsets = offsets_of(job, rows.first);
  for (const tools::Operand& operand : problem.operands()) {
    if (!job.inputs.contains(operand.name)) continue;
    const std::string& name = job.inputs.at(operand.name);
    Tensor& tensor = inputs_[operand.name];
    tensor.descriptor = operand.tensor;
    tensor.bytes.resize(operand.tensor.size_bytes());
    shared_.input.reader_of(name).read_into(tensor.bytes, name, offsets.at(operand.name));
  }
}

void Worker::run(const Problem& problem) {
  const auto memory_for = [&](const std::string& name, std::size_t bytes) {
    if (!on_device_.contains(name) || on_device_.at(name).size() < bytes)
      on_device_.insert_or_assign(name, tools::DeviceBuffer(bytes));
    return on_device_.at(name).data();
  };
  const std::vector<tools::Operand> operands = problem.operands();
  tools::Pointers pointers;
  for (const tools::Operand& operand : operands) {
    const std::size_t bytes = operand.tensor.size_bytes();
    void* memory = pointers[operand.name] = memory_for(operand.name, bytes);
    if (!operand.read) continue;
    tools::check_runtime(
        hipMemcpy(memory, inputs_.at(operand.name).bytes.data(), bytes, hipMemcpyHostToDevice),
        "an upload");
  }
  const std::size_t scratch = problem.workspace_bytes();
  problem.execute(pointers, {memory_for("workspace", scratch), scratch}, nullptr).throw_if_error();
  for (const tools::Operand& operand : operands) {
    if (!operand.written) continue;
    Tensor& output = outputs_[operand.name];
    output.descriptor = operand.tensor;
    output.bytes.resize(operand.tensor.size_bytes());
    tools::check_runtime(hipMemcpy(output.bytes.data(), pointers.at(operand.name),
                                   output.bytes.size(), hipMemcpyDeviceToHost),
                         "a download");
  }
}

/// Holds rows of the latest chunk to the reference.
void Worker::check_rows(const MatrixJob& job, const Rows& in_chunk) {
  const Problem problem = job.problem_for(in_chunk.count);
  const auto offsets = offsets_of(job, in_chunk.first);
  Tensors inputs;
  Tensors outputs;
  for (const tools::Operand& operand : problem.operands()) {
    const Bytes& chunk = (operand.written ? outputs_ : inputs_).at(operand.name).bytes;
    Tensor& rows = (operand.written ? outputs : inputs)[operand.name] = Tensor(operand.tensor);
    std::copy_n(&chunk[offsets.at(operand.name)], rows.bytes.size(), rows.bytes.begin());
  }
  require_right(job, problem, inputs, outputs);
  if (const auto* quantization = problem.as<QuantizeDescriptor>()) {
    double& least = qualities_.try_emplace(job.name(), HUGE_VAL).first->second;
    least = std::min(least, signal_to_noise(quantization->descriptor(), inputs, outputs));
  }
}

}  // namespace kernels::driver
