#include "store_parallel.h"

#include <nlohmann/json.hpp>

#include "limn/core/hash.h"
#include "limn/data/hdf5.h"
#include "pair_tie.h"
#include "parallel_format.h"
#include "prepare_outputs.h"

namespace limn {
namespace {

/// Returns a hash of the arrays.
uint64_t write_token_arrays(Hdf5Writer& writer, std::span<const TokenPair> pairs, uint64_t hash) {
  const auto write = [&](const std::string& name, const auto& append) {
    std::vector<uint32_t> values;
    for (const TokenPair& pair : pairs) append(pair, values);
    writer.add(name, {std::ssize(values)}, values);
    hash = hash_bytes(std::as_bytes(std::span(values)), hash);
  };
  for (const auto& side : {std::pair{std::string("/source"), &TokenPair::source},
                           std::pair{std::string("/target"), &TokenPair::target}}) {
    write(side.first + "_tokens", [&](const TokenPair& pair, std::vector<uint32_t>& values) {
      values.insert(values.end(), (pair.*side.second).begin(), (pair.*side.second).end());
    });
    write(side.first + "_lengths", [&](const TokenPair& pair, std::vector<uint32_t>& values) {
      values.push_back((pair.*side.second).size());
    });
  }
  write("/lines",
        [](const TokenPair& pair, std::vector<uint32_t>& values) { values.push_back(pair.line); });
  return hash;
}

}  // namespace

void require_parallel_outputs(const ParallelSettings& settings) {
  const PreparedFiles outputs{settings.output_h5, settings.output_json};
  require_distinct_outputs(outputs);
  std::vector<Path> inputs;
  for (const auto& [split, files] : settings.files)
    inputs.insert(inputs.end(), {files.source, files.target});
  require_replaceable_outputs(outputs, inputs);
}

void store_parallel(const ParallelSettings& settings, const SentencePieceTokenizer& tokenizer,
                    std::span<const TokenPair> train,
                    const std::map<Split, std::vector<SentencePair>>& splits) {
  const ParallelFiles& files = settings.files.at(Split::kTrain);
  nlohmann::ordered_json root{{"task", "translate"},
                              {"format_version", kParallelFormatVersion},
                              {"pair_id", ""},
                              {"pretokenized", tokenizer.kind() == TokenizerKind::kPretokenized},
                              {"source_file", files.source},
                              {"target_file", files.target.empty() ? files.source : files.target}};
  uint64_t hash = hash_text(tokenizer.model());
  for (const Split split : {Split::kVal, Split::kTest}) {
    nlohmann::ordered_json& list = root[to_string(split)] = nlohmann::ordered_json::array();
    for (const auto& [source, target, line] : splits.at(split))
      list.push_back({{"line", line}, {"source", source}, {"target", target}});
    hash = hash_text(list.dump(), hash);
  }

  make_folder(settings.output_h5.parent_path());
  make_folder(settings.output_json.parent_path());
  AtomicFile h5_file(settings.output_h5);
  AtomicFile json_file(settings.output_json);
  Hdf5Writer writer(h5_file.file());
  const std::string& model = tokenizer.model();
  writer.append_to_stream({reinterpret_cast<const uint8_t*>(model.data()), model.size()});
  writer.end_stream(kSentencePieceArray, {std::ssize(model)});
  root["pair_id"] = write_pair_id(writer, write_token_arrays(writer, train, hash));
  writer.finish();
  // A file's name need not be UTF-8.
  const std::string text =
      root.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
  json_file.file().write_at(0, std::as_bytes(std::span(text)));
  commit_both(h5_file, json_file);
}

}  // namespace limn
