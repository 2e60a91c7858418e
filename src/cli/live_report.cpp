#include "live_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "limn/eval/scoring.h"
#include "limn/process/log.h"
#include "spelling.h"

namespace limn::cli {
namespace {

constexpr std::chrono::seconds kInterval{10};

std::map<std::string, Curve> metric_curves(const RunState& state) {
  std::map<std::string, Curve> curves;
  for (const auto& [iteration, metrics] : state.val_metrics_history) {
    for (const auto& [name, value] : metrics) {
      curves.try_emplace(name, Curve{name}).first->second.points[iteration] = value;
    }
  }
  return curves;
}

std::vector<Chart> charts_of(const RunState& state, const std::string& metric) {
  std::map<std::string, Curve> curves = metric_curves(state);
  Chart others{"Other scores"};
  for (const char* name : {"Bleu_1", "Bleu_4", "ROUGE_L", "METEOR", "chrF", "WER"}) {
    if (curves.contains(name)) others.curves.push_back(curves[name]);
  }
  return {{"Loss", {{"training", state.loss_history}, {"validation", state.val_loss_history}}},
          {"Reward", {{"self-critical samples", state.reward_history}}},
          {metric, {{"validation", curves[metric].points}}},
          others};
}

PageHead head_of(const RunState& state, const Path& report, const std::string& metric) {
  PageHead head{.title = report.stem()};
  if (state.val_loss_history.empty()) return head;
  const auto& [iteration, loss] = *state.val_loss_history.rbegin();
  head.figures.emplace_back("validation loss", loss);
  if (const auto scores = state.val_metrics_history.find(iteration);
      scores != state.val_metrics_history.end()) {
    head.figures.insert(head.figures.end(), scores->second.begin(), scores->second.end());
  }
  if (const auto first = state.val_metrics_history.find(0);
      iteration > 0 && first != state.val_metrics_history.end() && first->second.contains(metric))
    head.figures.emplace_back(metric + " before training", first->second.at(metric));
  if (const auto best = state.val_metrics_history.find(state.best_iteration);
      state.best_score && state.best_iteration != iteration &&
      best != state.val_metrics_history.end() && best->second.contains(metric))
    head.figures.emplace_back(
        fmt::format("{} of the best model, at iteration {}", metric, state.best_iteration),
        best->second.at(metric));
  return head;
}

}  // namespace

LiveReport::~LiveReport() {
  if (page_) attempt([&] { write_page(false); });
}

void LiveReport::started(const RunState& state) {
  first_iteration_ = state.iteration;
  page_.emplace().shows_lines = task_.kind() == TaskKind::kTranscribe;
  for (const auto& [name, value] : plan_.values()) {
    page_->settings[name] = std::visit([](const auto& v) { return fmt::format("{}", v); }, value);
  }
  attempt([&] { events_.emplace(paths_.events(), first_iteration_); });
  saved(state);
  log_info(fmt::format("curves and sample {}: {}", terms_of(task_.kind()).outputs,
                       paths_.page().string()));
}

void LiveReport::stepped(const RunState& state) {
  if (std::chrono::steady_clock::now() - updated_ > kInterval) update(state);
}

void LiveReport::saved(const RunState& state) {
  attempt([&] { page_->samples = samples(state); });
  page_->samples_title =
      std::string(terms_of(task_.kind()).outputs) +
      (state.best_predictions.empty()
           ? " from the latest validation"
           : fmt::format(" of the best model, from iteration {}", state.best_iteration));
  page_->samples_title[0] = static_cast<char>(std::toupper(page_->samples_title[0]));
  update(state);
}

void LiveReport::attempt(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    if (std::exchange(warned_, true)) return;
    log_warning(
        fmt::format("{}. Training goes on, but its page or events may be stale", error.what()));
  }
}

void LiveReport::add_events(const RunState& state) {
  const auto add = [&](const std::string& tag, const std::map<int64_t, double>& points) {
    int64_t& next = next_iteration_.try_emplace(tag, first_iteration_).first->second;
    for (auto point = points.lower_bound(next); point != points.end(); ++point) {
      events_->add_scalar(tag, point->first, point->second);
      next = point->first + 1;
    }
  };
  add("train/loss", state.loss_history);
  add("train/reward", state.reward_history);
  add("val/loss", state.val_loss_history);
  for (const auto& [name, curve] : metric_curves(state)) add("val/" + name, curve.points);
}

void LiveReport::update(const RunState& state) {
  updated_ = std::chrono::steady_clock::now();
  if (events_) attempt([&] { add_events(state); });
  const std::string metric(terms_of(task_.kind()).metric);
  page_->head = head_of(state, paths_.page(), metric);
  if (const std::string warning = one_caption_warning(state.val_predictions);
      task_.kind() == TaskKind::kCaption && !warning.empty())
    page_->head.warnings.push_back(spell_flags(warning));
  page_->charts = charts_of(state, metric);
  position_ = fmt::format(
      "iteration {}, epoch {:.2f}.", state.iteration,
      static_cast<double>(state.images_seen) / static_cast<double>(task_.size(Split::kTrain)));
  if (!state.val_loss_history.empty()) {
    position_ +=
        fmt::format(" Validated at iteration {} on {}.", state.val_loss_history.rbegin()->first,
                    to_string(validation_.basis()));
  }
  attempt([&] { write_page(true); });
}

void LiveReport::write_page(bool running) {
  page_->running = running;
  page_->head.subtitle = (running ? "Training, at " : "Ended at ") + position_;
  write_training_page(paths_.page(), *page_);
}

std::vector<Card> LiveReport::samples(const RunState& state) const {
  // A comparison of before and after is of the model that the user gets.
  const std::vector<Prediction>& shown =
      state.best_predictions.empty() ? state.val_predictions : state.best_predictions;
  std::vector<Card> cards;
  for (int64_t i = 0; i < std::min({kShownOutputs, validation_.basis().count, std::ssize(shown)});
       ++i) {
    // A run may have been resumed on other data.
    if (shown[i].image_id != validation_.id(i)) continue;
    ValidationSet::Shown example = validation_.show(i);
    cards.push_back({.name = std::move(example.name),
                     .picture = example.picture ? inline_picture(*example.picture) : "",
                     .caption = validation_.readable(shown[i].caption),
                     .references = std::move(example.references),
                     .attention = shown[i].attention,
                     .prompt = std::move(example.text)});
    if (state.iteration > 0 && i < std::ssize(state.first_predictions) &&
        state.first_predictions[i].image_id == shown[i].image_id)
      cards.back().before = validation_.readable(state.first_predictions[i].caption);
  }
  return cards;
}

}  // namespace limn::cli
