#include <fmt/format.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>

#include "commands.h"
#include "comparison.h"
#include "eval_sources.h"
#include "inference.h"
#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/eval/held_out.h"
#include "limn/process/log.h"
#include "limn/process/process_progress.h"
#include "limn/report/progress_display.h"
#include "limn/train/settings.h"
#include "limn/weights/checkpoint.h"
#include "line_flags.h"
#include "output.h"
#include "score_output.h"
#include "shared_flags.h"
#include "spelling.h"
#include "transcript_scores.h"

namespace limn::cli {
namespace {

struct Outputs {
  bool json = false;
  bool dump_images = true;
  bool dump_json = true;
  bool dump_path = false;
  std::string vis_dir = "vis";
  std::string id = "evalscript";
};

void add_source_flags(Flags& flags, EvalRequest& request) {
  flags.group("Images");
  flags.add("input_h5", &request.input_h5, "A prepared data set (default: the model's own)");
  flags.add("input_json", &request.input_json,
            "The JSON that goes with it (default: the model's own)");
  flags.add("split", &request.split, "Which of its images (default: test, or val if it has none)")
      .one_of({"train", "val", "test"});
  flags.add("image_folder", &request.image_folder, "Caption this folder instead");
  flags.add("coco_json", &request.coco_json, "COCO's list of the folder's ids and file names");
  flags
      .add("num_images", &request.num_images,
           "How many; -1 is all (default 100, or all of the sentences or lines)")
      .at_least(-1);
  flags.add("batch_size", &request.batch_size, "Images at a time; 0 is the model's training batch")
      .between(0, 65536);
  flags.group("Scores");
  flags.add("language_eval", &request.language_eval, "Report BLEU, ROUGE-L and CIDEr-D");
  flags.add("references", &request.references,
            "Captions to score against, if not the data's own; implies --language_eval");
  add_reading_flags(flags, request.reading);
}

void add_output_flags(Flags& flags, Outputs& outputs, EvalRequest& request) {
  flags.group("Output");
  flags.add("json", &outputs.json, "Print the result as one JSON object");
  flags.add("vis_dir", &outputs.vis_dir,
            "The folder for the next three, and for index.html, which shows them");
  flags.add("dump_json", &outputs.dump_json, "Write vis.json, a COCO result file");
  flags.add("dump_path", &outputs.dump_path, "Put file names in it");
  flags.add("dump_images", &outputs.dump_images, "Copy the images to imgs/");
  flags.add("image_root", &request.image_root, "Where the data set's image files are, for copying");
  flags.add("id", &outputs.id, "Ignored: scoring needs no temporary files");
}

/// Gives each entry its references and its own CIDEr, which the page shows in any case.
void add_scores(Contestant& scored, bool wanted, MeteorFlag& meteor) {
  EvalResult& result = scored.result;
  if (!result.scorer) return;
  const std::vector<ScoredCaption> pairs = result.scorer->pair_with(result.predictions);
  const Scores scores = score_captions(pairs, scored.basis.tokenizer, {}, ProcessProgress());
  for (size_t i = 0; i < pairs.size(); ++i) {
    result.entries[i].references = pairs[i].references;
    result.entries[i].cider = scores.cider[i];
  }
  if (!wanted) return;
  result.scorer->warn();
  scored.comparable = result.scorer->comparable();
  scored.metrics = scores.metrics;
  meteor.add_to(scored.metrics, pairs, scored.basis.tokenizer);
}

/// Given a tokenizer, this function and the next two list all the hypotheses.
nlohmann::json as_json(const Contestant& scored, const Tokenizer* lists) {
  const EvalResult& result = scored.result;
  // Read back from vis.json's text, so that the two cannot drift apart.
  nlohmann::json predictions = nlohmann::json::parse(vis_json(result.entries, true));
  for (size_t i = 0; i < predictions.size(); ++i) {
    if (result.entries[i].file_name.empty()) predictions[i].erase("file_name");
    if (lists != nullptr) predictions[i]["n_best"] = list_as_json(result.hypotheses[i], *lists);
  }
  nlohmann::json output = scores_as_json(scored.metrics, scored.basis);
  output.update({{"model", scored.name},
                 {"source", scored.basis.split},
                 {"loss", result.loss ? nlohmann::json(*result.loss) : nullptr},
                 {"left_out", result.left_out},
                 {"metrics_comparable", scored.comparable},
                 {"predictions", predictions}});
  return output;
}

void print_as_json(std::span<const Contestant> all, const Tokenizer* lists) {
  nlohmann::json output = as_json(all[0], lists);
  for (const Contestant& other : all.subspan(1)) {
    output["compared"].push_back(as_json(other, nullptr));
    output["compared"].back()["difference"] = difference_as_json(other);
  }
  print_json(output);
}

void print_as_text(std::span<const Contestant> all, const Tokenizer* lists) {
  const Contestant& scored = all[0];
  const EvalResult& result = scored.result;
  for (size_t i = 0; i < result.entries.size(); ++i) {
    print_line(fmt::format("image {}: {}", escape_controls(to_string(result.entries[i].image_id)),
                           escape_controls(result.entries[i].caption)));
    for (const RivalCaption& rival : result.entries[i].rivals)
      print_line(escape_controls(fmt::format("  {}: {}", rival.model, rival.caption)));
    if (lists == nullptr) continue;
    for (const Hypothesis& each : result.hypotheses[i]) print_line("  " + as_text(each, *lists));
  }
  print_line(to_string(scored.basis));
  if (result.left_out > 0) print_line(fmt::format("left out {}, as trained on", result.left_out));
  if (result.loss) print_line(fmt::format("loss {:.4f}", *result.loss));
  if (scored.metrics.empty()) return;
  print_line(to_string(scored.metrics) +
             (scored.comparable ? "" : "  (against labels: not comparable)"));
  for (const Contestant& other : all.subspan(1))
    print_line(escape_controls(
        fmt::format("{}  ({}, {})", to_string(other.metrics), other.name, other.basis.decoding)));
  for (const std::string& finding : findings(all)) print_line(escape_controls(finding));
}

void write_vis_folder(VisFolder& folder, std::span<const Contestant> all, const Outputs& outputs) {
  const Contestant& scored = all[0];
  const EvalResult& result = scored.result;
  if (outputs.dump_json) folder.write_json(result.entries, outputs.dump_path);
  if (outputs.dump_images) folder.write_images(result.entries);
  PageHead head{.title = scored.name, .subtitle = to_string(scored.basis)};
  if (all.size() > 1) {
    head.table = score_table(all);
    head.findings = findings(all);
  } else {
    if (result.loss) head.figures.emplace_back("loss", *result.loss);
    head.figures.insert(head.figures.end(), scored.metrics.begin(), scored.metrics.end());
  }
  if (std::string warning = one_caption_warning(result.predictions); !warning.empty()) {
    head.warnings.push_back(spell_flags(warning));
  }
  if (result.scorer && !result.scorer->comparable()) {
    head.warnings.emplace_back(
        "the references are the data's labels, cut short and with UNK, so these scores are not "
        "comparable with published ones");
  }
  if (result.left_out > 0) {
    head.warnings.push_back(fmt::format(
        "{} more images were in the model's training set, and are left out", result.left_out));
  }
  folder.write_page(head, result.entries);
  log_info(fmt::format("pictures and captions: {}", folder.page().string()));
}

/// What was not given is as in the model's training.
void take_defaults(const Checkpoint& model, EvalRequest& request) {
  DataSettings data;
  StepSettings step;
  for (const Fields& fields : {data.fields(), step.fields()})
    assign_accepted(fields, model.settings());
  if (model.base && !model.settings().contains("input_h5") && request.image_folder.empty() &&
      request.input_h5.empty())
    throw UsageError(
        "this model has no data of its own; give --input_h5 and --input_json, or --image_folder");
  if (request.input_h5.empty()) request.input_h5 = data.input_h5;
  if (request.input_json.empty()) request.input_json = data.input_json;
  if (request.batch_size == 0) request.batch_size = step.at_once();
}

/// Compared models are named as they were typed, since their files often have one name.
std::string title_of(const Pipeline& pipeline, bool in_full) {
  std::string title;
  for (const auto& checkpoint : pipeline.checkpoints())
    title += (title.empty() ? "" : " + ") +
             (in_full ? checkpoint->path() : checkpoint->path().filename()).string();
  return title;
}

/// For any model but a captioner.
SplitEval whole_split(const Pipeline& pipeline, const Flags& flags, EvalRequest request,
                      const Outputs& outputs) {
  refuse_flags(
      flags, {"compare", "image_folder", "references", "meteor_jar", "n_best"},
      fmt::format("captioners; for more than this model's scores, use limn {} and limn score",
                  terms_of(pipeline.models()[0]->config().task).name));
  if (flags.given("batch_size") && request.batch_size > 0)
    request.decoding.batch_size = request.batch_size;
  take_defaults(*pipeline.checkpoints()[0], request);
  return {
      .title = title_of(pipeline, false),
      .input_h5 = request.input_h5,
      .input_json = request.input_json,
      .split = request.split,
      .limit = flags.given("num_images") ? request.num_images : -1,
      .decoding = request.decoding,
      .page = outputs.dump_json || outputs.dump_images ? Path(outputs.vis_dir) / "index.html" : "",
      .json = outputs.json};
}

}  // namespace

void eval(const Arguments& arguments) {
  EvalRequest request;
  Outputs outputs;
  Flags flags("eval", "Reports a model's loss, outputs and scores on a split or a folder.");
  std::vector<std::string> rivals;
  flags
      .add("compare", &rivals,
           "Another model, to show beside it on the same pictures, with an interval for the "
           "difference in CIDEr. It may be given more than once")
      .repeated();
  InferenceFlags inference(flags);
  flags.most_used(
      {"model", "compare", "language_eval", "num_images", "split", "image_folder", "references"});
  add_source_flags(flags, request);
  MeteorFlag meteor(flags);
  flags.group("For a line reader");
  const LanguageModelFlags line_search(flags, {"beam_size", "batch_size"});
  add_output_flags(flags, outputs, request);
  flags.example(
      "limn eval --model model_id.safetensors --split test --num_images -1 --language_eval");
  flags.example(
      "limn eval --model model_id.safetensors --compare HuggingFaceTB/SmolVLM-256M-Instruct");
  flags.example("limn eval --model model_id.safetensors --image_folder photos");
  if (!flags.parse(arguments)) return;
  request.has_rivals = !rivals.empty();
  const bool has_references = request.image_folder.empty() || !request.coco_json.empty();
  request.language_eval |=
      (!request.references.empty() || meteor.given() || (request.has_rivals && has_references)) &&
      !flags.given("language_eval");
  if (request.num_images == 0) throw UsageError("--num_images must be at least 1, or -1 for all");
  if (!request.coco_json.empty() && request.image_folder.empty()) {
    throw UsageError("--coco_json lists the files of --image_folder, which is missing");
  }

  meteor.check();
  std::vector<Pipeline> pipelines;
  pipelines.push_back(inference.load());
  Pipeline& first = pipelines[0];
  if (first.models()[0]->config().task == TaskKind::kTranscribe) {
    request.decoding = line_search.options(first, request.reading.encoding, inference.given());
    return eval_line_reader(first, whole_split(first, flags, request, outputs));
  }
  refuse_flags(flags, LanguageModelFlags::names(), "line readers");
  if (first.models()[0]->config().task == TaskKind::kTranslate) {
    request.decoding = inference.options(first);
    return eval_translator(first, whole_split(first, flags, request, outputs));
  }
  for (const std::string& rival : rivals) pipelines.push_back(inference.load_rival(rival));
  request.threads = inference.threads();
  request.fingerprint_size = pipelines[0].image_size();
  take_defaults(*pipelines[0].checkpoints()[0], request);
  for (const Pipeline& pipeline : pipelines) {
    pipeline.require_task(TaskKind::kCaption);
    inference.options(pipeline);  // A flag that one model cannot take fails before any has run.
    for (const auto& checkpoint : pipeline.checkpoints())
      request.trained_on.add(recall_training_images(*checkpoint));
  }
  std::optional<VisFolder> vis;
  if (outputs.dump_json || outputs.dump_images) vis.emplace(outputs.vis_dir, outputs.dump_json);

  const std::unique_ptr<Progress> progress = make_progress_display();
  const Tokenizer& tokenizer = pipelines[0].tokenizer();
  std::vector<Contestant> all;
  for (Pipeline& pipeline : pipelines) {
    request.decoding = inference.options(pipeline);
    request.decoding.batch_size = request.batch_size;
    if (vis && all.empty()) request.decoding.attention_maps = std::numeric_limits<int64_t>::max();
    Contestant& each = all.emplace_back(
        Contestant{title_of(pipeline, request.has_rivals),
                   (request.image_folder.empty() ? evaluate_split : evaluate_folder)(
                       pipeline, request, *progress)});
    // Every model's captions are cut into words in the same way, or the scores would not compare.
    each.basis = {each.result.source, std::ssize(each.result.entries),
                  request.decoding.describe(pipeline.tokenizer()), tokenizer.kind()};
    add_scores(each, request.language_eval, meteor);
    if (const std::string warning = one_caption_warning(each.result.predictions); !warning.empty())
      log_warning(warning);
  }
  compare(all);

  const Tokenizer* lists = inference.wants_lists() ? &tokenizer : nullptr;
  write_and_print(
      [&] {
        if (vis) write_vis_folder(*vis, all, outputs);
      },
      [&] { (outputs.json ? print_as_json : print_as_text)(all, lists); });
  meteor.throw_if_failed();
}

}  // namespace limn::cli
