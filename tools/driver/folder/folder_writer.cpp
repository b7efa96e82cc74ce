#include "tools/driver/folder/folder_writer.hpp"

#include "tools/driver/bad_input.hpp"
#include "tools/driver/folder/config.hpp"

#include <fmt/core.h>

namespace kernels::driver {

FolderWriter::FolderWriter(const std::string& path, const ModelFolder& input,
                           const FolderConversion& conversion)
    : input_(input), folder_(path) {
  std::map<std::string, Header> headers;
  for (const auto& [name, shard] : input.shards()) headers[name].metadata = shard.header().metadata;
  std::set<std::string> names;
  const auto add = [&](const std::string& source, const std::string& name, const Entry& entry) {
    if (!names.insert(name).second)
      throw BadInput(
          fmt::format("a result would be named {}, as another tensor is", in_quotes(name)));
    headers[input.shard_of(source)].entries[name] = entry;
  };
  for (const auto& [name, reason] : conversion.copied) add(name, name, input.entry(name));
  for (const JobGroup& group : conversion.groups) {
    for (const MatrixJob& job : group) {
      for (const auto& [name, entry] : job.written) add(job.name(), name, entry);
    }
  }
  for (const auto& [name, header] : headers) {
    // A shard of nothing but scales has nothing left, once they are applied.
    if (!header.entries.empty()) shards_.try_emplace(name, folder_.add_large(name), header);
  }
}

void FolderWriter::commit(const nlohmann::json& config, const SideFiles& side_files) {
  folder_.commit([&] {
    folder_.write(config_file, dump_config(config));
    if (!input_.index().is_null()) folder_.write(index_file, dump_config(index()));
    for (const std::string& name : side_files.copied)
      folder_.write(name, InputFile(input_.path() / name).contents());
  });
}

std::uint64_t FolderWriter::size() const {
  std::uint64_t bytes = 0;
  for (const auto& [name, shard] : shards_) bytes += shard.size();
  return bytes;
}

nlohmann::json FolderWriter::index() const {
  nlohmann::json index;
  if (const auto& metadata = member(input_.index(), "metadata"); metadata.is_object())
    index["metadata"] = metadata;
  std::uint64_t total = 0;
  for (const auto& [name, shard] : shards_) {
    for (const auto& [tensor, entry] : shard.header().entries) {
      index["weight_map"][tensor] = name;
      total += entry.bytes;
    }
  }
  index["metadata"]["total_size"] = total;
  return index;
}

}  // namespace kernels::driver
