// The compiled half of the Python package. The folder limn wraps it, and limn/_limn.pyi has its
// types. Paths cross as bytes, since a file's name need not be UTF-8.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/metrics/metrics.h"
#include "limn/models/model_info.h"
#include "limn/models/open_model.h"
#include "limn/runtime/transcript.h"
#include "limn/text/symbol_ngram.h"

namespace limn {
namespace {

namespace nb = nanobind;

std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// A message may quote a file's name, or a token that ends inside a character.
nb::str to_text(const std::string& text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::str to_message(std::string text) {
  for (size_t mark = 0; (mark = text.find("``", mark)) != std::string::npos;) text.erase(mark, 2);
  return to_text(text);
}

/// Logs to Python's logger "limn", and lets another thread cancel the work.
class Watcher final : public Progress {
 public:
  explicit Watcher(const std::stop_source& stop) : stop_(stop.get_token()) {}

  void log(LogLevel level, std::string_view message) override {
    const nb::gil_scoped_acquire gil;
    nb::module_::import_("logging").attr("getLogger")("limn").attr(
        level == LogLevel::kWarning ? "warning" : "info")("%s", to_message(std::string(message)));
  }
  void throw_if_cancelled() const override {
    if (stop_.stop_requested()) throw Cancelled("cancelled");
  }

 private:
  std::stop_token stop_;
};

/// Checks keyword arguments as the command line checks flags, and raises what Python would.
FieldValues read_keywords(const nb::dict& keywords, const Fields& fields) {
  FieldValues values;
  for (const auto& [key, object] : keywords) {
    const auto name = nb::cast<std::string>(key);
    const auto field = std::ranges::find(fields, name, &Field::name);
    if (field == fields.end())
      throw nb::type_error(fmt::format("got an unexpected keyword argument '{}'", name).c_str());
    if (object.is_none()) continue;

    const auto read = [&, given = object](auto value, const char* kind) {
      if (!nb::try_cast(given, value))
        throw nb::type_error(
            fmt::format("{} must be {}, not {}", name, kind, nb::repr(given).c_str()).c_str());
      return FieldValue(value);
    };
    const FieldValue value =
        std::holds_alternative<std::string*>(field->target) ? read(std::string(), "a str")
        : std::holds_alternative<double*>(field->target)    ? read(0.0, "a number")
                                                            : read(int64_t{0}, "an int");
    if (!field->accepts(value)) {
      throw UsageError(field->choices.empty()
                           ? fmt::format("{} must be from {} to {}, not {}", name, field->lowest,
                                         field->highest, to_string(value))
                           : fmt::format("{} must be one of {}, not {}", name,
                                         fmt::join(field->choices, ", "), to_string(value)));
    }
    values[name] = value;
  }
  return values;
}

Pipeline load(const std::vector<nb::bytes>& models, const nb::bytes& base_model,
              const nb::dict& keywords, const std::stop_source& stop) {
  DeviceSettings device;
  assign(device.fields(), read_keywords(keywords, device.fields()));
  std::vector<Path> names(models.size());
  std::ranges::transform(models, names.begin(), from_bytes);
  const std::string base = from_bytes(base_model);
  const nb::gil_scoped_release unlocked;
  return Pipeline::load(names, device, std::make_shared<Watcher>(stop), base);
}

DecodeOptions options_of(const Pipeline& pipeline, const nb::dict& keywords) {
  DecodeOptions names;
  return pipeline.options_with(read_keywords(keywords, names.all_fields()));
}

/// Each picture is its path or its file's contents, and whether it is a path. Each result is its
/// error, whether it was cut, and its captions with their log-probabilities.
nb::list run(Pipeline& pipeline, const std::vector<std::pair<nb::bytes, bool>>& pictures,
             DecodeOptions options, int64_t first_source, const std::stop_source& stop) {
  std::vector<Pipeline::Request> requests;
  for (const auto& [bytes, is_path] : pictures) {
    if (is_path) {
      requests.emplace_back(Path(from_bytes(bytes)));
    } else {
      requests.emplace_back(Pipeline::FileContents{from_bytes(bytes)});
    }
  }
  options.first_source = first_source;
  std::vector<Pipeline::Result> results;
  {
    const nb::gil_scoped_release unlocked;
    results = pipeline.run(requests, options, stop.get_token());
  }
  nb::list list;
  for (const Pipeline::Result& result : results) {
    nb::list captions;
    for (const Hypothesis& each : result.hypotheses) {
      const bool is_best = &each == result.hypotheses.data();
      captions.append(
          nb::make_tuple(to_text(is_best ? result.text : pipeline.tokenizer().decode(each.tokens)),
                         each.log_prob));
    }
    list.append(nb::make_tuple(to_message(result.error), result.is_cut, captions));
  }
  return list;
}

/// Each result is whether it was cut, and its translations with their log-probabilities and scores.
nb::list translate(Pipeline& pipeline, const std::vector<std::string>& lines,
                   const DecodeOptions& options, const std::stop_source& stop) {
  std::vector<Pipeline::Result> results;
  {
    const nb::gil_scoped_release unlocked;
    results = pipeline.translate(lines, options, stop.get_token());
  }
  nb::list list;
  for (const Pipeline::Result& result : results) {
    nb::list translations;
    for (const Hypothesis& each : result.hypotheses) {
      translations.append(nb::make_tuple(pipeline.tokenizer().decode(each.tokens), each.log_prob,
                                         each.score(options.length_penalty)));
    }
    list.append(nb::make_tuple(result.is_cut, translations));
  }
  return list;
}

/// A language model comes as the text of an ARPA file, or else as transcripts, or not at all.
DecodeOptions line_options_of(const Pipeline& pipeline, const nb::dict& keywords,
                              const std::string& arpa, const std::vector<std::string>& texts) {
  pipeline.require_task(TaskKind::kTranscribe);
  const auto& alphabet = dynamic_cast<const Alphabet&>(pipeline.tokenizer());
  std::vector<Symbols> transcripts;
  transcripts.reserve(texts.size());
  for (const std::string& text : texts) transcripts.push_back(alphabet.split(text));
  DecodeOptions names;
  return pipeline.line_options(
      read_keywords(keywords, names.line_fields()),
      !arpa.empty() ? std::make_shared<SymbolNgram>(alphabet, arpa)
      : texts.empty()
          ? nullptr
          : std::make_shared<SymbolNgram>(alphabet, transcripts, SymbolNgram::kUsualOrder));
}

/// Each line becomes its error, text, symbols, confidence and words.
nb::list transcribe_lines(Pipeline& pipeline, const std::vector<InputLine>& lines,
                          const DecodeOptions& options, const std::stop_source& stop) {
  std::vector<Transcript> transcripts;
  {
    const nb::gil_scoped_release unlocked;
    transcripts = transcribe_each(pipeline, lines, options, stop.get_token());
  }
  nb::list list;
  for (size_t i = 0; i < lines.size(); ++i) {
    nb::list words;
    for (const auto& [text, confidence, box] : transcripts[i].words)
      words.append(nb::make_tuple(text, confidence,
                                  nb::make_tuple(box.left, box.top, box.width, box.height)));
    list.append(nb::make_tuple(to_message(lines[i].error), transcripts[i].text,
                               transcripts[i].symbols, transcripts[i].confidence, words));
  }
  return list;
}

/// The pictures are as for `run`.
nb::list transcribe(Pipeline& pipeline, const std::vector<std::pair<nb::bytes, bool>>& pictures,
                    const DecodeOptions& options, const std::stop_source& stop) {
  std::vector<InputLine> lines;
  for (const auto& [given, is_path] : pictures) {
    const std::string bytes = from_bytes(given);
    const nb::gil_scoped_release unlocked;
    lines.push_back(read_input_lines(nullptr, [&, from_file = is_path] {
      return from_file ? read_image(bytes) : decode_image(bytes);
    })[0]);
  }
  return transcribe_lines(pipeline, lines, options, stop);
}

/// Returns the lines' ids, and their results.
nb::tuple transcribe_page(Pipeline& pipeline, const nb::bytes& file, const DecodeOptions& options,
                          const std::stop_source& stop) {
  const Page page(from_bytes(file));
  const Path picture = page.find_picture("");
  std::vector<std::string> ids;
  for (const Page::Line& line : page.lines()) ids.push_back(line.id);
  return nb::make_tuple(
      ids, transcribe_lines(pipeline, read_input_lines(&page, [&] { return read_image(picture); }),
                            options, stop));
}

nb::list list_folder(const nb::bytes& folder, const std::stop_source& stop) {
  std::vector<Path> files;
  {
    const Path path = from_bytes(folder);
    const nb::gil_scoped_release unlocked;
    files = list_images(path, Watcher(stop));
  }
  nb::list names;
  for (const Path& file : files) names.append(nb::bytes(file.c_str()));
  return names;
}

Metrics score(const std::vector<std::pair<std::string, std::vector<std::string>>>& pairs,
              const std::optional<std::string>& tokenizer, const std::stop_source& stop) {
  std::vector<ScoredCaption> captions;
  captions.reserve(pairs.size());
  for (const auto& [candidate, references] : pairs) captions.push_back({candidate, references});
  const std::optional<TokenizerKind> kind = tokenizer               ? parse_tokenizer(*tokenizer)
                                            : lack_spaces(captions) ? TokenizerKind::kChar
                                                                    : TokenizerKind::kWord;
  if (!kind)
    throw UsageError(
        fmt::format("tokenizer must be one of {}", fmt::join(tokenizer_names(), ", ")));
  return score_captions(captions, *kind, {}, Watcher(stop)).metrics;
}

void raise_in_python(const std::exception_ptr& thrown, void* own_error) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UsageError& error) {
    PyErr_SetObject(PyExc_ValueError, to_message(error.what()).ptr());
  } catch (const ModelNotFound& error) {
    PyErr_SetObject(PyExc_FileNotFoundError, to_message(error.what()).ptr());
  } catch (const Error& error) {
    PyErr_SetObject(static_cast<PyObject*>(own_error), to_message(error.what()).ptr());
  }
}

void define(nb::module_& module) {
  // A model that is still alive when Python exits is no leak.
  nb::set_leak_warnings(false);
  module.attr("version") = LIMN_VERSION;
  module.attr("default_model") = kDefaultModel;
  const nb::object error = nb::steal(PyErr_NewExceptionWithDoc(
      "limn.Error", "A model or a picture cannot be used. The message says why.",
      PyExc_RuntimeError, nullptr));
  module.attr("Error") = error;
  nb::register_exception_translator(raise_in_python, error.ptr());

  nb::class_<std::stop_source>(module, "Stop")
      .def(nb::init<>())
      .def("request", [](std::stop_source& stop) { stop.request_stop(); });
  nb::class_<DecodeOptions>(module, "Options")
      .def_ro("batch_size", &DecodeOptions::batch_size)
      .def_ro("max_length", &DecodeOptions::max_length);
  nb::class_<Pipeline>(module, "Pipeline")
      .def("options", options_of)
      .def("run", run)
      .def("translate", translate)
      .def("line_options", line_options_of)
      .def("transcribe", transcribe)
      .def("transcribe_page", transcribe_page)
      .def("info", [](const Pipeline& pipeline) {
        return dump_json(model_info(*pipeline.checkpoints()[0]));
      });
  module.def("load", load);
  module.def("list_images", list_folder);
  module.def("score", score, nb::arg(), nb::arg().none(), nb::arg(),
             nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace
}  // namespace limn

NB_MODULE(_limn, module) { limn::define(module); }
