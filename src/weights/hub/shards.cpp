#include "shards.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "limn/core/error.h"
#include "limn/weights/snapshot.h"
#include "name.h"

namespace limn::hub {
namespace {

std::set<std::string> shards_in(const Path& index) {
  const auto root = nlohmann::json::parse(read_file(index), nullptr, /*allow_exceptions=*/false);
  const auto map = root.find("weight_map");
  if (map == root.end() || !map->is_object() || map->empty()) {
    throw Error(fmt::format("{} is not JSON with a weight_map", index.string()));
  }
  std::set<std::string> shards;
  for (const auto& entry : map->items()) {
    const std::string shard = entry.value().is_string() ? entry.value().get<std::string>() : "";
    // A name with a folder in it would let a stranger's index write outside the cache.
    if (!is_plain_name(shard) || !shard.ends_with(".safetensors")) {
      throw Error(
          fmt::format("the weight_map in {} does not put {:.200} in a safetensors file beside it",
                      index.string(), entry.key()));
    }
    shards.insert(shard);
  }
  return shards;
}

}  // namespace

WeightFiles find_weight_files(const FindFile& find) {
  if (const std::optional<Path> whole = find(kWeightsFile)) return {{*whole}};
  const std::optional<Path> index = find(kIndexFile);
  if (!index) return {.missing = fmt::format("no {} or {}", kWeightsFile, kIndexFile)};
  WeightFiles found;
  for (const std::string& shard : shards_in(*index)) {
    const std::optional<Path> path = find(shard);
    if (!path) return {.missing = fmt::format("no {}, which its {} lists", shard, kIndexFile)};
    found.paths.push_back(*path);
  }
  return found;
}

}  // namespace limn::hub
