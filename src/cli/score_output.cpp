#include "score_output.h"

#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/eval/meteor.h"

namespace limn::cli {

MeteorFlag::MeteorFlag(Flags& flags) {
  flags.add("meteor_jar", &jar_, "meteor-1.5.jar, to report METEOR too; it needs java");
}

void MeteorFlag::check() const {
  if (given()) require_meteor_jar(jar_);
}

void MeteorFlag::add_to(Metrics& metrics, std::span<const ScoredCaption> pairs,
                        TokenizerKind tokenizer) {
  try {
    if (given()) metrics.emplace("METEOR", meteor(jar_, pairs, tokenizer));
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
}

void MeteorFlag::throw_if_failed() const {
  if (failure_) std::rethrow_exception(failure_);
}

void write_and_print(const std::function<void()>& write, const std::function<void()>& print) {
  std::exception_ptr unwritten;
  try {
    write();
  } catch (const std::exception&) {
    unwritten = std::current_exception();
  }
  print();
  if (unwritten) std::rethrow_exception(unwritten);
}

nlohmann::json scores_as_json(const Metrics& metrics, const ScoreBasis& basis) {
  const auto known = [](const std::string& text) {
    return text.empty() ? nlohmann::json() : nlohmann::json(text);
  };
  return {{terms_of(basis.task).examples, basis.count},
          {"split", known(basis.split)},
          {"decoding", known(basis.decoding)},
          {"tokenizer", to_string(basis.tokenizer)},
          {"metrics", metrics}};
}

}  // namespace limn::cli
