// Runs kernels-driver as a user does, in a directory of its own.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/support.hpp"
#include "tools/driver/safetensors.hpp"
#include "tools/driver/spelling.hpp"

#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

namespace kernels::tests {

namespace fs = std::filesystem;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::vector<float> floats_in(const std::string& bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

inline std::vector<float> normal_values(std::size_t count, double deviation, std::uint64_t seed) {
  Random random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(deviation * random.normal());
  return values;
}

inline std::string file_of(const std::string& header, const std::string& data) {
  return bytes_of<std::uint64_t>({header.size()}) + header + data;
}

/// The entry of a tensor whose bytes begin at `first`.
inline std::string entry(const std::string& name, const std::string& type, const std::string& shape,
                         int64_t first, int64_t bytes) {
  return '"' + name + R"(":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":[)" +
         std::to_string(first) + ',' + std::to_string(first + bytes) + "]}";
}

struct StoredTensor {
  std::string name;
  std::string type;
  std::string shape;
  std::string bytes;
};

inline std::string file_with(const std::vector<StoredTensor>& tensors) {
  std::string header;
  std::string data;
  for (const auto& [name, type, shape, bytes] : tensors) {
    header += (header.empty() ? '{' : ',') +
              entry(name, type, shape, std::ssize(data), std::ssize(bytes));
    data += bytes;
  }
  return file_of(header + '}', data);
}

inline const std::string model = file_of(R"({"__metadata__":{"format":"pt"},
    "w":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},
    "b":{"dtype":"F32","shape":[1],"data_offsets":[24,28]},
    "größe\n":{"dtype":"FUTURE","shape":[],"data_offsets":[28,31]}})",
                                         bytes_of<float>({6, -1, 0.5, 2, 8, 4, 0.3F}) + "abc");

inline std::string stored(const std::string& file, const std::string& name) {
  return bytes_of(driver::Reader(file).read(name));
}

/// It stands for a full disk, in the programs that are started while it exists.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    EXPECT_EQ(getrlimit(RLIMIT_FSIZE, &usual_), 0);
    const rlimit low{.rlim_cur = bytes, .rlim_max = usual_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_FSIZE, &low), 0);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &usual_); }

 private:
  rlimit usual_{};
};

/// SIGKILL, where the file system has files without a name.
inline int hardest_signal_that_leaves_nothing() {
  const int nameless = open(".", O_WRONLY | O_TMPFILE, 0600);
  close(nameless);
  return nameless >= 0 ? SIGKILL : SIGTERM;
}

class Driver : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = (fs::temp_directory_path() / "kernels test XXXXXX").string();
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    directory_ = pattern;
    fs::current_path(directory_);
  }
  void TearDown() override {
    fs::current_path(directory_.parent_path());
    fs::remove_all(directory_);
  }

  static void write(const std::string& name, const std::string& contents) {
    std::ofstream(name, std::ios::binary) << contents;
  }

  /// Starts the driver, whose output goes to the file "log".
  static pid_t start(std::vector<std::string> arguments, const std::vector<int>& closed = {}) {
    arguments.insert(arguments.begin(), KERNELS_DRIVER);
    std::vector<char*> pointers(arguments.size() + 1);
    std::transform(arguments.begin(), arguments.end(), pointers.begin(),
                   [](std::string& word) { return word.data(); });

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, 1, 2);
    for (const int stream : closed) posix_spawn_file_actions_addclose(&actions, stream);
    pid_t child = 0;
    EXPECT_EQ(posix_spawn(&child, KERNELS_DRIVER, &actions, nullptr, pointers.data(), environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return child;
  }

  /// Whether the driver exits with this code and prints these words. A `~` is a space in a word.
  testing::AssertionResult ends(const std::string& command, int code,
                                const std::string& words = "") {
    std::vector<std::string> arguments = driver::words_of(command);
    for (std::string& word : arguments) std::ranges::replace(word, '~', ' ');
    int status = -1;
    waitpid(start(arguments), &status, 0);
    log = contents_of("log");
    fs::remove("log");
    if (WIFEXITED(status) && WEXITSTATUS(status) == code && log.find(words) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the wait status is " << status << ", after:\n" << log;
  }

  /// Sends the signal once the driver has printed these words.
  static bool is_stopped_by(int signal, const std::string& command, const std::string& words) {
    const pid_t child = start(driver::words_of(command));
    if (child <= 0) return false;  // The signal would go to the whole process group.
    int status = 0;
    while (contents_of("log").find(words) == std::string::npos) {
      if (waitpid(child, &status, WNOHANG) != 0) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    kill(child, signal);
    waitpid(child, &status, 0);
    fs::remove("log");
    return WIFSIGNALED(status) && WTERMSIG(status) == signal;
  }

  /// All that the latest command printed.
  std::string log;

 private:
  fs::path directory_;
};

}  // namespace kernels::tests
