#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "commands.h"
#include "limn/core/error.h"
#include "limn/core/parallel.h"
#include "limn/data/transcripts.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/report/progress_display.h"
#include "limn/runtime/transcript.h"
#include "line_flags.h"
#include "line_inputs.h"
#include "output.h"
#include "shared_flags.h"
#include "spelling.h"

namespace limn::cli {
namespace {

class TranscriptPrinter {
 public:
  struct Layout {
    bool json = false;
    bool table = false;
    std::string output_dir;
  };

  TranscriptPrinter(Layout layout, std::span<const LineInput> inputs) : layout_(std::move(layout)) {
    if (layout_.json && layout_.table) throw UsageError("give --json or --table, not both");
    if (layout_.table) require_distinct_ids(inputs);
    if (layout_.output_dir.empty()) return;
    std::set<Path> outputs;
    for (const LineInput& input : inputs) {
      if (!input.error.empty()) continue;
      if (!input.page)
        throw UsageError(fmt::format("--output_dir is for PAGE and ALTO files, and {} is a picture",
                                     input.file.string()));
      if (!outputs.insert(output_for(input)).second)
        throw Error(fmt::format("two pages would both become {}; transcribe their folders in turn",
                                output_for(input).string()));
      require_absent(output_for(input));
    }
  }

  void print(const LineInput& input, size_t line, const Transcript& transcript) const {
    const std::string name = name_of(input, line);
    if (layout_.table) {
      std::string id = escape_controls(id_of_line(name));
      for (const std::string& symbol : transcript.symbols) id += ' ' + symbol;
      return print_line(id);
    }
    if (!layout_.json) return print_line(escape_controls(name) + '\t' + transcript.text);
    nlohmann::json object = place_of(input, line);
    object.update({{"text", transcript.text},
                   {"symbols", transcript.symbols},
                   {"confidence", transcript.confidence},
                   {"words", nlohmann::json::array()}});
    for (const auto& [text, confidence, box] : transcript.words) {
      object["words"].push_back({{"text", text},
                                 {"confidence", confidence},
                                 {"box", {box.left, box.top, box.width, box.height}}});
    }
    print_json(object);
  }

  void print_failure(const LineInput& input, size_t line, const std::string& error) {
    ++failures_;
    log_warning(escape_controls(fmt::format("{}: {}", name_of(input, line), error)));
    if (!layout_.json) return;
    nlohmann::json object = place_of(input, line);
    object["error"] = spell_flags(error);
    print_json(object);
  }

  void write_page(const LineInput& input,
                  std::span<const std::optional<LineReading>> readings) const {
    if (layout_.output_dir.empty() || !input.page) return;
    require_absent(output_for(input));
    make_folder(output_for(input).parent_path());
    write_file_atomically(output_for(input), input.page->filled_with(readings));
  }

  int64_t failures() const { return failures_; }

 private:
  static std::string name_of(const LineInput& input, size_t line) {
    return input.page ? name_in_page(*input.page, line) : input.file.string();
  }

  /// Laia's ids have no folders, so nobody could tell two such rows apart.
  static void require_distinct_ids(std::span<const LineInput> inputs) {
    std::map<std::string, std::string> names;
    for (const LineInput& input : inputs) {
      for (size_t line = 0; line < (input.page ? input.page->lines().size() : 1); ++line) {
        const std::string name = name_of(input, line);
        const auto& [id, first] = *names.emplace(id_of_line(name), name).first;
        if (first == name) continue;
        throw Error(escape_controls(
            fmt::format("{} and {} would both be '{}' in a --table; leave that flag out, or "
                        "transcribe their folders in turn",
                        first, name, id)));
      }
    }
  }

  Path output_for(const LineInput& input) const { return Path(layout_.output_dir) / input.within; }

  /// Even a page that limn wrote may have been corrected since.
  static void require_absent(const Path& file) {
    if (std::error_code ignored; exists(symlink_status(file, ignored)))
      throw Error(fmt::format(
          "{} exists, and a page is never replaced; choose another --output_dir", file.string()));
  }

  static nlohmann::json place_of(const LineInput& input, size_t line) {
    nlohmann::json object{{"file", input.file.string()}};
    if (input.page) object["line"] = input.page->lines()[line].id;
    return object;
  }

  Layout layout_;
  int64_t failures_ = 0;
};

void transcribe_some(Pipeline& pipeline, std::span<const LineInput> inputs,
                     const DecodeOptions& options, int threads, TranscriptPrinter& printer) {
  std::vector<std::vector<InputLine>> read(inputs.size());
  parallel_for(std::ssize(inputs), threads, [&](int64_t i) {
    const LineInput& input = inputs[i];
    read[i] = !input.error.empty()
                  ? std::vector<InputLine>{{.error = input.error}}
                  : read_input_lines(input.page.get(), [&] { return read_image(input.picture); });
  });
  std::vector<InputLine> lines;
  for (const std::vector<InputLine>& some : read)
    lines.insert(lines.end(), some.begin(), some.end());
  const std::vector<Transcript> transcripts = transcribe_each(pipeline, lines, options);

  auto next = transcripts.begin();
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::vector<std::optional<LineReading>> readings(read[i].size());
    for (size_t line = 0; line < readings.size(); ++line) {
      const Transcript& transcript = *next++;
      if (!read[i][line].error.empty()) {
        printer.print_failure(inputs[i], line, read[i][line].error);
        continue;
      }
      printer.print(inputs[i], line, transcript);
      readings[line] = transcript;
    }
    printer.write_page(inputs[i], readings);
  }
}

}  // namespace

void transcribe(const Arguments& arguments) {
  std::vector<std::string> paths;
  std::vector<std::string> models;
  std::string images_root;
  std::string encoding;
  TranscriptPrinter::Layout layout;
  DeviceSettings device;

  Flags flags("transcribe", "Reads lines of writing. Prints each one's name, a tab and its text.");
  flags
      .add("PATH", &paths,
           "Pictures of lines, PAGE or ALTO files, folders of either, or lists (.txt or .lst) of "
           "their paths or ids")
      .positional()
      .required();
  flags.add("model", &models, "A line reader that limn train wrote").repeated().required();
  flags.add("images_root", &images_root, "Where the pictures of a list or a page are");
  add_encoding_flag(flags, encoding);
  flags.group("Output");
  flags.add("json", &layout.json, "Print an object for each line, with confidences and word boxes");
  flags.add("table", &layout.table, "Print Laia's table: an id, and symbols between spaces");
  flags.add("output_dir", &layout.output_dir,
            "Also write a copy of each page there, with its text filled in");
  flags.group("Decoding");
  const LanguageModelFlags search(flags);
  flags.group("Device");
  add_fields(flags, device.fields());
  flags.most_used({"model", "json", "output_dir", "language_model"});
  flags.example("limn transcribe --model model_id.safetensors lines/");
  flags.example(
      "limn transcribe --model model_id.safetensors --language_model data.json --output_dir read "
      "pages/");
  if (!flags.parse(arguments)) return;

  const std::shared_ptr<Progress> progress = make_progress_display();
  Pipeline pipeline = Pipeline::load({models.begin(), models.end()}, device, progress);
  const DecodeOptions options = search.options(pipeline, encoding);
  const std::vector<LineInput> inputs = find_line_inputs(paths, images_root, encoding);
  TranscriptPrinter printer(layout, inputs);
  ProgressScope task(*progress, {"transcribing", "files", std::ssize(inputs)});
  for (size_t first = 0, end = 0; first < inputs.size(); first = end) {
    constexpr int64_t kBatchesAtOnce = 16;
    for (int64_t lines = 0; end < inputs.size() && lines < kBatchesAtOnce * options.batch_size;
         ++end)
      lines += inputs[end].page ? std::ssize(inputs[end].page->lines()) : 1;
    transcribe_some(pipeline, std::span(inputs).subspan(first, end - first), options,
                    static_cast<int>(device.threads), printer);
    task.update(static_cast<int64_t>(end));
    throw_if_interrupted();
  }
  if (printer.failures() > 0)
    throw Error(fmt::format("{} could not be read, for the reasons above", printer.failures()));
}

}  // namespace limn::cli
