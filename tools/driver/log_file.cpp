#include "tools/driver/log_file.hpp"

#include "src/document/format.hpp"
#include "tools/driver/bad_input.hpp"
#include "tools/driver/spelling.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <string_view>

namespace kernels::driver {
namespace {

using std::string_view;

// A log may be far larger than memory, so only one line and the distinct records are kept.
constexpr std::size_t max_line_bytes = 2 * detail::max_document_bytes;
constexpr std::size_t max_record_bytes = std::size_t{256} << 20;

/// Calls `visit(line, number)`. A line keeps its carriage returns.
template <class Visit>
void for_each_line(const std::string& path, const Visit& visit) {
  std::ifstream file(path, std::ios::binary);
  const auto line = std::make_unique_for_overwrite<char[]>(max_line_bytes + 1);
  std::size_t number = 1;
  for (; file.getline(line.get(), max_line_bytes + 1); ++number) {
    visit(string_view(line.get(), static_cast<std::size_t>(file.gcount()) - (file.eof() ? 0 : 1)),
          number);
  }
  if (file.eof()) return;
  if (file.gcount() == max_line_bytes) {
    throw BadInput(fmt::format("line {} of {} is longer than the limit of {} MiB", number, path,
                               max_line_bytes >> 20));
  }
  throw BadInput(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
}

/// The document in a line, after any time stamp or rank. Empty where there is none.
string_view document_in(string_view line) {
  static const std::string key = fmt::format("\"{}\":", detail::format_key);
  const std::size_t found = line.find(key);
  if (found == line.npos || line.find('{') > found) return line.substr(line.size());
  line.remove_prefix(line[found - 1] == '{' ? found - 1 : line.find('{'));
  const std::size_t end = line.rfind('}');
  return end == line.npos ? line : line.substr(0, end + 1);
}

/// Every reduce or bnorm command, whether it can be run or not. Threads can put several in a line.
std::vector<Record> miopen_commands_in(string_view line) {
  constexpr string_view program = "MIOpenDriver";
  const bool logged = line.find("[LogCmd") != line.npos;
  std::vector<Record> commands;
  for (std::size_t start = line.find(program); start != line.npos;) {
    const std::size_t next = line.find(program, start + 1);
    string_view command = line.substr(start, next - start).substr(program.size());
    if (command.starts_with(".exe")) command.remove_prefix(string_view(".exe").size());
    const std::vector<std::string> words = words_of(std::string(command));
    if (!words.empty() && (words[0].starts_with("reduce") || words[0].starts_with("bnorm"))) {
      commands.push_back(
          {logged ? Record::Kind::logged_miopen_command : Record::Kind::miopen_command,
           fmt::format("{}", fmt::join(words, " "))});
    }
    start = next;
  }
  return commands;
}

class DistinctRecords {
 public:
  /// A progress bar ends its lines with carriage returns alone.
  void add_from(string_view line, std::size_t number) {
    while (!line.empty()) {
      const string_view part = line.substr(0, line.find('\r'));
      line.remove_prefix(std::min(part.size() + 1, line.size()));
      const string_view document = document_in(part);
      if (!document.empty()) add({Record::Kind::document, std::string(document)}, number);
      // Another thread's command can share the line.
      for (const string_view rest :
           {string_view(part.begin(), document.begin()), string_view(document.end(), part.end())}) {
        for (const Record& command : miopen_commands_in(rest)) add(command, number);
      }
    }
  }

  const std::vector<Record>& all() const { return records_; }

 private:
  void add(const Record& record, std::size_t number) {
    const auto [known, is_new] = indices_.try_emplace({record.kind, record.text}, records_.size());
    if (!is_new) {
      ++records_[known->second].repeats;
      return;
    }
    bytes_ += sizeof record + record.text.size();
    if (bytes_ > max_record_bytes) {
      throw BadInput(fmt::format("by line {}, the distinct problems pass the limit of {} MiB",
                                 number, max_record_bytes >> 20));
    }
    records_.emplace_back(record).place = fmt::format("line {}", number);
  }

  std::vector<Record> records_;
  std::map<std::pair<Record::Kind, std::string>, std::size_t> indices_;
  std::size_t bytes_ = 0;
};

}  // namespace

std::vector<Record> records_in(const std::string& path) {
  std::string beginning;
  DistinctRecords found;
  for_each_line(path, [&](string_view line, std::size_t number) {
    if (beginning.size() <= detail::max_document_bytes)
      beginning.append(number == 1 ? "" : "\n").append(line);
    found.add_from(line, number);
  });
  const std::vector<Record>& records = found.all();

  const std::size_t first = beginning.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  const bool opens_as_json = first != beginning.npos && beginning[first] == '{';
  // The first line of a broken document looks like a log's line that was cut off.
  const bool has_no_whole_record =
      records.empty() || (records.size() == 1 && records[0].place == "line 1" &&
                          !nlohmann::json::accept(records[0].text));
  const bool is_whole = beginning.size() <= detail::max_document_bytes;
  if (opens_as_json && (has_no_whole_record || (is_whole && nlohmann::json::accept(beginning)))) {
    return {{Record::Kind::document, beginning, path}};
  }
  if (records.empty()) throw BadInput(path + " is no document, and none of its lines is a problem");
  return records;
}

}  // namespace kernels::driver
