#include "cli/npz.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <optional>

#include "cli/npy.h"

namespace hone {
namespace {

// Zip readers turn '\' into '/', so a name that matches exactly wins, and one that differs only
// that way comes next.
std::optional<size_t> MatchInput(const std::string& key, const std::vector<NamedType>& wanted,
                                 const std::vector<std::optional<Tensor>>& found) {
  for (const bool exact : {true, false}) {
    for (size_t index = 0; index < wanted.size(); ++index) {
      std::string name = wanted[index].name;
      if (!exact) std::ranges::replace(name, '\\', '/');
      if (name == key && !found[index]) return index;
    }
  }
  size_t position = 0;
  if (key.starts_with("arr_") && absl::SimpleAtoi(key.substr(4), &position) &&
      position < wanted.size() && !found[position]) {
    return position;
  }
  return std::nullopt;
}

StatusOr<std::vector<Tensor>> Read(const Descriptor& file, bool single, bool stacked,
                                   const std::vector<NamedType>& wanted) {
  std::vector<std::optional<Tensor>> found(wanted.size());
  std::vector<std::string> keys;
  const auto visit = [&](const std::string& name, const EntryReader& read) {
    const std::string& key =
        keys.emplace_back(name.ends_with(".npy") ? name.substr(0, name.size() - 4) : name);
    const std::optional<size_t> index = MatchInput(key, wanted, found);
    if (!index) return OkStatus();
    const StatusOr<Tensor> tensor = ReadNpy(read, wanted[*index].type, stacked);
    if (tensor.ok()) found[*index] = *tensor;
    return Annotate(tensor.status(), fmt::format("the array for input '{}'", wanted[*index].name));
  };
  HONE_RETURN_IF_ERROR(single ? visit("arr_0", ReaderOf(file))
                              : ReadArchive(file, ArchiveFormat::kZip, visit));
  std::vector<Tensor> tensors;
  std::vector<std::string> names;
  for (size_t index = 0; index < wanted.size(); ++index) {
    names.push_back(wanted[index].name);
    if (const std::optional<Tensor>& tensor = found[index]) tensors.push_back(*tensor);
  }
  if (tensors.size() != wanted.size() || keys.size() != wanted.size()) {
    return BadInput("its arrays are named '{}', but the model's inputs are '{}'",
                    fmt::join(keys, "', '"), fmt::join(names, "', '"));
  }
  return tensors;
}

}  // namespace

StatusOr<std::vector<Tensor>> ReadInputs(const Path& path, const std::vector<NamedType>& wanted,
                                         bool stacked) {
  HONE_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(path));
  HONE_ASSIGN_OR_RETURN(const std::string start, ReadFile(path, 0, kNpyMagic.size()));
  StatusOr<std::vector<Tensor>> tensors = Read(file, start == kNpyMagic, stacked, wanted);
  HONE_RETURN_IF_ERROR(Annotate(tensors.status(), path.string()));
  return tensors;
}

std::vector<NamedType> InputsOf(const Graph& graph) {
  std::vector<NamedType> inputs;
  inputs.reserve(graph.inputs.size());
  for (const ValueId input : graph.inputs)
    inputs.push_back({graph.values[input].name, graph.values[input].type});
  return inputs;
}

std::string OutputKey(size_t index) { return fmt::format("output_{}", index); }

Status CheckOutputsPath(const Path& path, const Path& inputs) {
  HONE_RETURN_IF_ERROR(CheckWritable(path));
  const std::string start = ReadFile(path, 0, 2).value_or("");
  if (!start.empty() && start != "PK" && path.extension() != ".npz") {
    return BadInput("--output {} exists, and is not an npz file; choose another name",
                    path.string());
  }
  std::error_code unknown;
  return std::filesystem::equivalent(path, inputs, unknown)
             ? BadInput("--output would replace --inputs")
             : OkStatus();
}

Status WriteOutputs(const Path& path, const std::vector<Tensor>& tensors) {
  std::vector<std::string> files(tensors.size());
  std::vector<ArchiveEntry> entries;
  for (size_t index = 0; index < tensors.size(); ++index) {
    files[index] = NpyFile(tensors[index]);
    entries.push_back({OutputKey(index) + ".npy", files[index]});
  }
  return ReplaceFile(path, [&](int fd) { return WriteArchive(fd, ArchiveFormat::kZip, entries); });
}

}  // namespace hone
