#include "tools/driver/folder/folder_conversion.hpp"

#include "src/core/printable.hpp"
#include "tools/driver/folder/progress.hpp"
#include "tools/driver/folder/worker.hpp"
#include "tools/driver/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

namespace kernels::driver {
namespace {

/// Reading and writing files takes CPU time, and more workers than this gain nothing.
constexpr unsigned max_workers = 8;

struct Task {
  std::function<void(Worker&)> run;
  /// What it adds to the progress.
  std::uint64_t bytes = 0;
};

/// The copies come first, as an embedding is the largest tensor of many models.
std::vector<Task> tasks_of(const ModelFolder& input, const FolderConversion& conversion) {
  std::vector<Task> tasks;
  tasks.reserve(conversion.copied.size() + conversion.groups.size());
  for (const auto& copied : conversion.copied) {
    tasks.push_back(
        {[&](Worker& worker) { worker.copy(copied.first); }, input.entry(copied.first).bytes});
  }
  for (const JobGroup& group : conversion.groups) {
    tasks.push_back({[&](Worker& worker) { worker.convert(group); }});
    for (const MatrixJob& job : group) tasks.back().bytes += input.entry(job.name()).bytes;
  }
  return tasks;
}

/// Throws what a worker threw, once all have ended.
void run_tasks(const std::vector<Task>& tasks, SharedWork& shared, Summary& summary,
               ProgressBar& progress) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    try {
      Worker worker(shared);
      for (std::size_t n = next++; n < tasks.size() && !shared.stopped; n = next++)
        tasks[n].run(worker);
      return worker.qualities();
    } catch (...) {
      shared.stopped = true;
      throw;
    }
  };
  std::vector<std::future<std::map<std::string, double>>> workers(
      std::clamp(std::thread::hardware_concurrency(), 1U, max_workers));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready)
      progress.show(shared.bytes_done);
    for (const auto& [name, decibels] : worker.get())
      summary.add_quality(in_quotes(name), decibels);
  }
  progress.show(shared.bytes_done);
}

Summary summary_of(const ModelFolder& input, const FolderConversion& conversion) {
  Summary summary;
  for (const auto& [name, reason] : conversion.copied)
    summary.add_copy(name, reason, input.entry(name).bytes);
  for (const JobGroup& group : conversion.groups) {
    for (const MatrixJob& job : group) {
      std::uint64_t read = 0;
      std::uint64_t written = 0;
      for (const auto& [operand, name] : job.inputs) read += input.entry(name).bytes;
      for (const auto& [name, entry] : job.written) written += entry.bytes;
      summary.add_job(read, written);
    }
  }
  return summary;
}

}  // namespace

void run_on_folder(const Options& options, const ModelFolder& input,
                   const FolderConversion& conversion) {
  const SideFiles side_files = side_files_of(input);
  FolderWriter output(options.output, input, conversion);
  introduce_device();
  flush_report();

  const std::vector<Task> tasks = tasks_of(input, conversion);
  std::uint64_t total_bytes = 0;
  for (const Task& task : tasks) total_bytes += task.bytes;
  Summary summary = summary_of(input, conversion);
  {
    ProgressBar progress(total_bytes);
    SharedWork shared{.input = input, .output = output, .checks_all = options.checks_all};
    run_tasks(tasks, shared, summary, progress);
    progress.show("Waiting for the disk");
    output.commit(conversion.config, side_files);
  }

  summary.print(conversion.verb);
  fmt::print("Copied {}{}\n", count_of(side_files.copied.size(), "other file"),
             side_files.left_out.empty() ? "" : ", and left out:");
  print_by_reason(side_files.left_out);
  fmt::print("Checked {} against the CPU reference\n",
             options.checks_all ? "every weight" : "some rows of each weight");
  fmt::print("Wrote {}: {}\n", detail::escape_controls(options.output),
             size_in_words(output.size()));
}

}  // namespace kernels::driver
