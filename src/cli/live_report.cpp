#include "live_report.h"

#include <fmt/format.h>

#include <algorithm>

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

std::vector<Chart> charts_of(const RunState& state) {
  std::map<std::string, Curve> curves = metric_curves(state);
  return {
      {"Loss", {{"training", state.loss_history}, {"validation", state.val_loss_history}}},
      {"Reward", {{"self-critical samples", state.reward_history}}},
      {"CIDEr", {{"validation", curves["CIDEr"].points}}},
      {"Other scores", {curves["Bleu_1"], curves["Bleu_4"], curves["ROUGE_L"], curves["METEOR"]}}};
}

PageHead head_of(const RunState& state, const Path& report) {
  PageHead head{.title = report.stem()};
  if (state.val_loss_history.empty()) return head;
  const auto& [iteration, loss] = *state.val_loss_history.rbegin();
  head.figures.emplace_back("validation loss", loss);
  if (const auto scores = state.val_metrics_history.find(iteration);
      scores != state.val_metrics_history.end()) {
    head.figures.insert(head.figures.end(), scores->second.begin(), scores->second.end());
  }
  if (const auto first = state.val_metrics_history.find(0);
      iteration > 0 && first != state.val_metrics_history.end())
    head.figures.emplace_back("CIDEr before training", first->second.at("CIDEr"));
  if (const auto best = state.val_metrics_history.find(state.best_iteration);
      state.best_score && state.best_iteration != iteration &&
      best != state.val_metrics_history.end())
    head.figures.emplace_back(
        fmt::format("CIDEr of the best model, at iteration {}", state.best_iteration),
        best->second.at("CIDEr"));
  if (std::string warning = one_caption_warning(state.val_predictions); !warning.empty()) {
    head.warnings.push_back(spell_flags(warning));
  }
  return head;
}

}  // namespace

LiveReport::~LiveReport() {
  if (page_) attempt([&] { write_page(false); });
}

void LiveReport::started(const RunState& state) {
  first_iteration_ = state.iteration;
  page_.emplace();
  for (const auto& [name, value] : plan_.values()) {
    page_->settings[name] = std::visit([](const auto& v) { return fmt::format("{}", v); }, value);
  }
  attempt([&] { events_.emplace(paths_.events(), first_iteration_); });
  saved(state);
  log_info(fmt::format("curves and sample captions: {}", paths_.page().string()));
}

void LiveReport::stepped(const RunState& state) {
  if (std::chrono::steady_clock::now() - updated_ > kInterval) update(state);
}

void LiveReport::saved(const RunState& state) {
  attempt([&] { page_->samples = samples(state); });
  page_->samples_title =
      state.best_predictions.empty()
          ? "Captions from the latest validation"
          : fmt::format("Captions of the best model, from iteration {}", state.best_iteration);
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
  page_->head = head_of(state, paths_.page());
  page_->charts = charts_of(state);
  position_ = fmt::format("iteration {}, epoch {:.2f}.", state.iteration,
                          static_cast<double>(state.images_seen) /
                              static_cast<double>(dataset_.images_in(Split::kTrain).size()));
  if (!state.val_loss_history.empty()) {
    position_ +=
        fmt::format(" Validated at iteration {} on {}.", state.val_loss_history.rbegin()->first,
                    to_string(validation_basis(plan_, val_images_)));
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
  const std::span<const int64_t> images =
      val_images_.first(std::min({size_t{kShownCaptions}, val_images_.size(), shown.size()}));
  std::vector<ScoredCaption> pairs =
      Scorer(dataset_, images, {}).pair_with(std::span(shown).first(images.size()));
  std::vector<Card> cards;
  for (size_t i = 0; i < images.size(); ++i) {
    // A run may have been resumed on other data.
    if (shown[i].image_id != dataset_.id(images[i])) continue;
    cards.push_back({.name = dataset_.name(images[i]),
                     .picture = inline_picture(dataset_.read_image(images[i])),
                     .caption = std::move(pairs[i].candidate),
                     .references = std::move(pairs[i].references),
                     .attention = shown[i].attention});
    if (const auto prompts = dataset_.read_prompts(images[i]); !prompts.empty())
      cards.back().prompt = prompts[0];
    if (state.iteration > 0 && i < state.first_predictions.size() &&
        state.first_predictions[i].image_id == dataset_.id(images[i]))
      cards.back().before = state.first_predictions[i].caption;
  }
  return cards;
}

}  // namespace limn::cli
