#include "limn/eval/meteor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>

#include "limn/core/subprocess.h"
#include "limn/process/interrupt.h"
#include "limn/process/process_progress.h"

namespace limn {
namespace {

/// METEOR takes some seconds to load its tables, and many more from a slow disk.
constexpr std::chrono::seconds kTimeout{300};
constexpr std::string_view kSeparator = " ||| ";

/// Formats a caption for METEOR's protocol, so that it can neither end the line nor start another
/// field.
std::string field_of(const std::string& caption, TokenizerKind tokenizer) {
  std::string text = fmt::format("{}", fmt::join(scoring_words(caption, tokenizer), " "));
  for (size_t at = 0; (at = text.find("|||", at)) != std::string::npos;) text.erase(at, 1);
  return text;
}

double ask_jar(const Path& jar, std::span<const ScoredCaption> captions, TokenizerKind tokenizer) {
  std::vector<std::string> command{
      "java", "-Xmx2G", "-Dfile.encoding=UTF-8", "-jar", absolute(jar), "-", "-", "-stdio", "-l"};
  // English stems and synonyms mean nothing for other tokens, which are matched exactly.
  if (tokenizer == TokenizerKind::kChar) {
    command.emplace_back("other");
  } else {
    command.insert(command.end(), {"en", "-norm"});
  }
  const ProcessProgress progress;
  Subprocess java(command, kTimeout, progress);
  std::string summary = "EVAL";
  for (const ScoredCaption& caption : captions) {
    std::string line = "SCORE";
    for (const std::string& text : caption.references)
      (line += kSeparator) += field_of(text, tokenizer);
    java.write_line((line += kSeparator) += field_of(caption.candidate, tokenizer));
    (summary += kSeparator) += java.read_line();
  }
  java.write_line(summary);
  // Each image's score comes before the whole set's.
  for (size_t i = 0; i < captions.size(); ++i) java.read_line();
  const std::string answer = java.read_line();
  double score = -1;
  std::from_chars(answer.data(), answer.data() + answer.size(), score);
  if (score >= 0 && score <= 1) return score;
  throw Error(fmt::format("it answered '{:.80}', not a score", answer));
}

}  // namespace

void require_meteor_jar(const Path& jar) {
  if (std::error_code ignored; is_regular_file(jar, ignored)) return;
  throw Error(fmt::format("``meteor_jar``: {} is not a file; name meteor-1.5.jar", jar.string()));
}

double meteor(const Path& jar, std::span<const ScoredCaption> captions, TokenizerKind tokenizer) {
  require_meteor_jar(jar);
  try {
    return ask_jar(jar, captions, tokenizer);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    throw Error(fmt::format(
        "METEOR failed ({}); ``meteor_jar`` needs java on the PATH, and meteor-1.5.jar with its "
        "data folder beside it",
        error.what()));
  }
}

}  // namespace limn
