#include "tools/driver/replay.hpp"

#include "src/document/format.hpp"
#include "tools/driver/run.hpp"
#include "tools/driver/spelling.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>

namespace kernels::driver {
namespace {

constexpr std::string_view miopen_program = "MIOpenDriver ";

/// A document, or a MIOpenDriver command.
struct Record {
  std::string text;
  std::string place;
  std::size_t repeats = 1;
};

std::vector<std::string> words_after_program(const std::string& command) {
  return words_of(command.substr(miopen_program.size()));
}

/// What a line has of a record, after any time stamp or rank. Empty for a log's other lines.
std::string record_in(const std::string& line) {
  const std::string key = fmt::format("\"{}\":", detail::format_key);
  if (const std::size_t found = line.find(key); found != line.npos && line.find('{') < found) {
    const std::size_t start = line[found - 1] == '{' ? found - 1 : line.find('{');
    const std::string rest = line.substr(start);
    const std::size_t end = rest.rfind('}');
    return end == rest.npos ? rest : rest.substr(0, end + 1);
  }
  const std::size_t start = line.find(miopen_program);
  if (start == line.npos) return "";
  const std::vector<std::string> words = words_after_program(line.substr(start));
  return !words.empty() && is_miopen_operation(words[0]) ? line.substr(start) : "";
}

/// A log may be far larger than memory, so only its distinct records are kept.
std::vector<Record> records_in(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string beginning;
  std::vector<Record> records;
  std::map<std::string, std::size_t> indices;
  std::size_t number = 0;
  for (std::string line; std::getline(file, line);) {
    if (beginning.size() <= detail::max_document_bytes)
      beginning += file.eof() ? line : line + '\n';
    ++number;
    const std::string text = record_in(line);
    if (text.empty()) continue;
    const auto [known, is_new] = indices.emplace(text, records.size());
    if (is_new) {
      records.push_back({text, fmt::format("line {}", number)});
    } else {
      ++records[known->second].repeats;
    }
  }
  if (!file.eof()) throw BadInput(fmt::format("cannot read {}: {}", path, std::strerror(errno)));

  const std::size_t first = beginning.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  const bool opens_as_json = first != beginning.npos && beginning[first] == '{';
  // The first line of a broken document looks like a log's line that was cut off.
  const bool has_no_whole_record =
      records.empty() || (records.size() == 1 && records[0].place == "line 1" &&
                          !nlohmann::json::accept(records[0].text));
  const bool is_whole = beginning.size() <= detail::max_document_bytes;
  if (opens_as_json && (has_no_whole_record || (is_whole && nlohmann::json::accept(beginning)))) {
    return {{beginning, path}};
  }
  if (records.empty()) throw BadInput(path + " is no document, and none of its lines is a problem");
  return records;
}

Document document_of(const Record& record) {
  if (!record.text.starts_with(miopen_program)) return from_json(record.text).value();
  return {.operations = {miopen_operation(words_after_program(record.text))}};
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
    fmt::print("{}: {} of {}\n", title, operation.kind(),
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
      fmt::print(stderr, "{}: {}\n", place, cause);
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
