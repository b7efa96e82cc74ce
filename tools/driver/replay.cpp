#include "tools/driver/replay.hpp"

#include "src/core/printable.hpp"
#include "tools/driver/log_file.hpp"
#include "tools/driver/run.hpp"
#include "tools/driver/spelling.hpp"

#include <fmt/format.h>

namespace kernels::driver {
namespace {

Document document_of(const Record& record) {
  if (record.kind == Record::Kind::document) return from_json(record.text).value();
  const bool logged = record.kind == Record::Kind::logged_miopen_command;
  return {.operations = {miopen_operation(words_of(record.text), logged)}};
}

class Replay {
 public:
  explicit Replay(bool prints) : prints_(prints) {}

  void run(const Record& record) {
    attempt(record.place, [&] {
      const Document document = infer(document_of(record)).value();
      for (std::size_t i = 0; i < document.operations.size(); ++i) {
        std::string title = record.place;
        if (document.operations.size() > 1) title += fmt::format(", operations[{}]", i);
        if (record.repeats > 1) title += fmt::format(" ({} times)", record.repeats);
        attempt(title, [&] { run(document.operations[i], title); });
      }
    });
  }

  void run(const Operation& operation, const std::string& title) {
    if (prints_) return print_json(infer(Document{.operations = {operation}})->operations[0]);
    const Problem problem = Problem::of(operation);
    if (started_++ == 0) introduce_device();
    fmt::print("{}: {} of {}\n", detail::escape_controls(title), operation.kind(),
               summary_of(problem.operands().front().tensor));
    all_right_ = run_on_random_data(problem, {}) && all_right_;
  }

  bool finish() const {
    if (!all_right_ || refusals_ == 0) return all_right_;
    throw BadInput(fmt::format("problems that could not be replayed: {}", refusals_));
  }

 private:
  template <class Body>
  void attempt(const std::string& place, const Body& body) {
    const auto report = [&](const char* cause) {
      ++refusals_;
      std::fflush(stdout);
      fmt::print(stderr, "{}\n", detail::printable(place + ": " + cause));
    };
    try {
      body();
    } catch (const BadInput& error) {
      report(error.what());
    } catch (const Error& error) {
      if (error.status().code() == StatusCode::device_error) throw;
      report(error.what());
    }
  }

  bool prints_;
  bool all_right_ = true;
  std::size_t started_ = 0;
  std::size_t refusals_ = 0;
};

}  // namespace

bool replay(const Options& options) {
  Replay replay(options.print_json);
  if (options.input.empty()) {
    replay.run(miopen_operation(options.miopen_command), "MIOpenDriver");
  } else {
    for (const Record& record : records_in(options.input)) replay.run(record);
  }
  return replay.finish();
}

}  // namespace kernels::driver
