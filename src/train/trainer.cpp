#include "limn/train/trainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ranges>
#include <stdexcept>

#include "limn/core/random.h"
#include "limn/process/log.h"
#include "limn/train/forward.h"

namespace limn {
namespace {

OptimizerSettings language_model_optimizer(const TrainSettings& s) {
  return {.name = s.optim,
          .alpha = s.optim_alpha,
          .beta = s.optim_beta,
          .epsilon = s.optim_epsilon,
          .weight_decay = s.weight_decay,
          .l1_decay = s.l1_decay,
          .clip = s.grad_clip,
          .max_norm = s.grad_clip_norm};
}

OptimizerSettings cnn_optimizer(const TrainSettings& s) {
  return {.name = s.cnn_optim,
          .alpha = s.cnn_optim_alpha,
          .beta = s.cnn_optim_beta,
          .epsilon = s.optim_epsilon,
          .weight_decay = s.cnn_weight_decay,
          .l1_decay = s.cnn_l1_decay,
          .clip = s.grad_clip,
          .max_norm = s.grad_clip_norm};
}

bool learns_with_cnn(const nn::ParameterGroup& group, Captioner& captioner,
                     const TrainSettings& s) {
  return &group == &captioner.encoder_group() ||
         (s.freeze_projection && &group == &captioner.projection_group());
}

constexpr int64_t kLossTotal = 0;
constexpr int64_t kSquaresTotal = 1;
constexpr int64_t kTotals = 2;

}  // namespace

/// A micro-batch on the device, with all that changes from one step to the next.
struct Trainer::Part {
  bool first;
  bool last;
  bool sampled;
  bool stands_in;
  ImageTensors images;
  LossTensors losses;
  Temporary random_key;
  Temporary rates;
};

Trainer::Trainer(Model& model, const TrainSettings& settings, const Schedule& schedule,
                 Collective* ranks)
    : model_(model),
      settings_(settings),
      schedule_(schedule),
      device_(model.captioner->device()),
      totals_(device_.backend(), DType::kFloat32, {kTotals}) {
  if (ranks != nullptr) sums_.emplace(*ranks);
  while (std::ssize(idle_readbacks_) <= pipeline_depth()) {
    idle_readbacks_.push_back(device_.backend().make_readback(kTotals));
  }
}

void Trainer::resume(const Checkpoint& checkpoint) {
  const RunState& run = checkpoint.header().run.value();
  start_optimizers(run.iteration);
  for (Optimizer& optimizer : optimizers_) {
    const auto saved = run.optimizers.find(optimizer.group().name());
    if (saved == run.optimizers.end()) continue;
    if (saved->second.name == optimizer.progress().name) {
      checkpoint.load_state(optimizer);
      optimizer.continue_from(saved->second.steps);
    } else {
      log_info(fmt::format("the {}'s optimiser starts afresh as {}", saved->first,
                           optimizer.progress().name));
    }
  }
}

void Trainer::start_step(const Batch& batch, int64_t iteration) {
  if (idle_readbacks_.empty()) throw std::logic_error("too many steps are under way");
  start_optimizers(iteration);
  const std::vector<float> rates = next_rates(iteration);
  const auto random_key = nn::random_key(Random(settings_.seed, "dropout", iteration).bits());
  const int64_t tokens = batch.token_count() + batch.tokens_elsewhere;
  encoder_seconds_ = 0;

  for (int64_t first = 0; first < batch.images.count; first += settings_.images_at_once()) {
    const int64_t count = std::min(settings_.images_at_once(), batch.images.count - first);
    const PackedCaptions captions =
        pack_captions(captions_of(batch, first, count), model_.vocabulary.size(), model_.max_length,
                      device_.info());
    Part part{.first = first == 0,
              .last = first + count == batch.images.count,
              .sampled = !batch.verdicts.empty(),
              .stands_in = batch.stands_in};
    nn::StagingBuffer staging(device_);
    add_images(staging, part.images, batch.images, first, count, features_.tensor(),
               batch.first_image);
    add_captions(staging, part.losses, captions,
                 batch.stands_in ? 0 : 1 / static_cast<float>(tokens));
    staging.add(part.random_key, random_key);
    staging.add(part.rates, rates, DType::kFloat32, {std::ssize(rates)});

    std::vector<int64_t> shape = staging.send();
    shape.insert(shape.end(), captions.step_rows.begin(), captions.step_rows.end());
    shape.insert(shape.end(), {part.first, part.last, part.sampled, part.stands_in});
    graphs_.run(std::move(shape), [&] {
      add_gradients(part);
      if (part.last) update_weights(part.rates);
    });
  }

  under_way_.push_back({std::move(idle_readbacks_.back()), tokens});
  idle_readbacks_.pop_back();
  under_way_.back().totals->start(totals_.tensor());
}

Trainer::Result Trainer::finish_step() {
  StartedStep& oldest = under_way_.at(0);
  const std::span<const float> totals = oldest.totals->finish();
  const Result result{.loss = totals[kLossTotal] / static_cast<double>(oldest.tokens),
                      .updated = std::isfinite(totals[kSquaresTotal])};
  idle_readbacks_.push_back(std::move(oldest.totals));
  under_way_.pop_front();
  return result;
}

Trainer::Result Trainer::step(const Batch& batch, int64_t iteration) {
  start_step(batch, iteration);
  return finish_step();
}

void Trainer::start_optimizers(int64_t iteration) {
  for (nn::ParameterGroup* group : model_.captioner->groups() | std::views::reverse) {
    const bool with_cnn = learns_with_cnn(*group, *model_.captioner, settings_);
    if (!group->frozen() || (with_cnn && !settings_.fine_tunes_at(iteration))) continue;
    optimizers_.emplace_back(*group,
                             (with_cnn ? cnn_optimizer : language_model_optimizer)(settings_));
    if (sums_) sums_->add(*group);
  }
}

std::vector<float> Trainer::next_rates(int64_t iteration) {
  std::vector<float> rates;
  for (Optimizer& optimizer : optimizers_) {
    // The new objective's gradients have another scale than those that are remembered.
    if (iteration == schedule_.self_critical_from) optimizer.restart();
    double rate = schedule_.is_self_critical(iteration) ? settings_.self_critical_learning_rate
                                                        : settings_.learning_rate;
    if (learns_with_cnn(optimizer.group(), *model_.captioner, settings_))
      rate = settings_.cnn_learning_rate;
    if (&optimizer.group() == &model_.captioner->projection_group())
      rate *= settings_.projection_rate_scale;
    std::ranges::copy(optimizer.next_rates(rate * schedule_.rate_factor(settings_, iteration)),
                      std::back_inserter(rates));
  }
  return rates;
}

/// Each micro-batch adds its share of the whole batch's mean loss to the gradients.
void Trainer::add_gradients(const Part& part) {
  Captioner& captioner = *model_.captioner;
  for (nn::ParameterGroup* group : captioner.groups()) group->keep_gradients(!part.first);
  nn::Tape tape(device_, part.random_key, !part.sampled);
  const auto started = std::chrono::steady_clock::now();
  const nn::Value features = captioner.features(tape, part.images);
  encoder_seconds_ +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  const ImageVectors vectors = captioner.project(tape, features, part.images.ids);
  const Temporary losses = caption_losses(tape, model_, vectors, part.losses,
                                          part.sampled ? 0 : settings_.label_smoothing);
  const Tensor loss = totals_.tensor().slice(kLossTotal, 1);
  device_.run(ops::ColumnSum{
      .in = losses.reshape({losses.elements(), 1}), .out = loss, .add = !part.first});
  if (part.stands_in) device_.run(ops::Fill{.out = loss});
  if (!sums_ || !part.last) return tape.backward();
  sums_->begin();
  tape.backward([&] { sums_->start_those_done(); });
  sums_->finish(loss);
}

void Trainer::update_weights(const Tensor& rates) {
  // The clamp would turn a NaN into a number, so the gradients are checked before it.
  const Tensor guard = totals_.tensor().slice(kSquaresTotal, 1);
  bool add = false;
  for (const Optimizer& optimizer : optimizers_) {
    device_.run(ops::SumSquares{
        .in = optimizer.group().gradients(), .out = guard, .add = std::exchange(add, true)});
  }
  int64_t index = 0;
  for (const Optimizer& optimizer : optimizers_) {
    optimizer.update(rates.slice(Optimizer::kRates * index++, Optimizer::kRates), guard);
  }
}

}  // namespace limn
