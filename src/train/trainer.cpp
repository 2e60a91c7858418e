#include "limn/train/trainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ranges>
#include <stdexcept>

#include "limn/core/random.h"
#include "limn/process/log.h"

namespace limn {
namespace {

constexpr int64_t kLossTotal = 0;
constexpr int64_t kSquaresTotal = 1;
using Scaling = ops::UpdateLossScale;
constexpr int64_t kScalingState = 2;
constexpr int64_t kTotals = kScalingState + Scaling::kEntries;
/// As in PyTorch.
constexpr float kStepsBeforeScaleDoubles = 2000;

}  // namespace

/// A micro-batch on the device, with all that changes from one step to the next.
struct Trainer::Part {
  bool first;
  bool last;
  bool is_sampled;
  bool is_filler;
  DeviceBatch batch;
  Temporary random_key;
  Temporary rates;
};

Trainer::Trainer(Model& model, std::vector<OptimizerRule> rules, const Options& options,
                 const Schedule& schedule, Collective* ranks)
    : model_(model),
      device_(model.device()),
      rules_(std::move(rules)),
      options_(options),
      schedule_(schedule),
      totals_(device_.backend(), DType::kFloat32, {kTotals}),
      graphs_(device_, [](LogLevel, std::string_view text) { log_own_warning(text); }) {
  device_.backend().zero(totals_.tensor());
  set_loss_scale({});
  if (ranks != nullptr) all_reduce_.emplace(*ranks);
  while (std::ssize(idle_readbacks_) <= pipeline_depth()) {
    idle_readbacks_.push_back(device_.backend().make_readback(kTotals));
  }
}

void Trainer::set_loss_scale(const LossScale& next) {
  if (const Tensor state = loss_scale_state())
    device_.backend().upload(
        std::vector<float>{static_cast<float>(next.scale), static_cast<float>(next.good_steps), 1},
        state);
}

Tensor Trainer::loss_scale_state() const {
  return device_.precision() == DType::kFloat16
             ? totals_.tensor().slice(kScalingState, Scaling::kEntries)
             : Tensor();
}

Optimizer::Gradient Trainer::whole_gradient() const {
  const Tensor state = loss_scale_state();
  return {totals_.tensor().slice(kSquaresTotal, 1),
          state ? state.slice(Scaling::kLastScale, 1) : Tensor()};
}

void Trainer::start_step(const StepBatch& batch, int64_t iteration) {
  if (idle_readbacks_.empty()) throw std::logic_error("too many steps are under way");
  start_optimizers(iteration);
  // The host learns of an overflow two steps late, so Adam's count includes the skipped steps.
  const std::vector<float> rates = next_rates(iteration);
  const auto random_key = nn::random_key(Random(options_.seed, "dropout", iteration).bits());
  const int64_t tokens = batch.token_count() + batch.tokens_elsewhere;
  encoder_seconds_ = 0;

  for (const StepBatch::MicroBatch& micro : batch.micro_batches) {
    Part part{.first = &micro == &batch.micro_batches.front(),
              .last = &micro == &batch.micro_batches.back(),
              .is_sampled = batch.is_sampled,
              .is_filler = batch.is_filler};
    nn::StagingBuffer staging(device_);
    part.batch.stage(staging, micro.sources);
    part.batch.stage(staging, micro.targets, batch.is_filler ? 0 : 1 / static_cast<float>(tokens));
    staging.add(part.random_key, random_key);
    staging.add(part.rates, rates, DType::kFloat32, {std::ssize(rates)});

    std::vector<int64_t> key = staging.send();
    std::ranges::copy(part.batch.signature(), std::back_inserter(key));
    key.insert(key.end(), {part.first, part.last, part.is_sampled, part.is_filler});
    graphs_.run(std::move(key), [&] {
      add_gradients(part);
      if (part.last) update_weights(part.rates);
    });
  }

  for (const Optimizer& optimizer : optimizers_) optimizer.update_late(whole_gradient());
  for (const Optimizer& optimizer : optimizers_) optimizer.update_average();

  under_way_.push_back({std::move(idle_readbacks_.back()), tokens});
  idle_readbacks_.pop_back();
  under_way_.back().totals->start(totals_.tensor());
}

Trainer::Result Trainer::finish_step() {
  StartedStep& oldest = under_way_.at(0);
  const std::span<const float> totals = oldest.totals->finish();
  Result result{.loss = totals[kLossTotal] / static_cast<double>(oldest.tokens),
                .updated = std::isfinite(totals[kSquaresTotal])};
  if (loss_scale_state()) {
    const std::span<const float> state = totals.subspan(kScalingState);
    result.overflowed = !result.updated && state[Scaling::kLastScale] > 1;
    result.loss_scale = {state[Scaling::kNextScale],
                         static_cast<int64_t>(state[Scaling::kGoodSteps])};
  }
  idle_readbacks_.push_back(std::move(oldest.totals));
  under_way_.pop_front();
  return result;
}

Trainer::Result Trainer::step(const StepBatch& batch, int64_t iteration) {
  start_step(batch, iteration);
  return finish_step();
}

void Trainer::start_optimizers(int64_t iteration) {
  // The groups are taken in the order in which the backward pass finishes them.
  for (nn::ParameterGroup& group : model_.parameters().groups() | std::views::reverse) {
    const OptimizerRule* rule = rule_for(group);
    if (!group.frozen() || rule == nullptr || iteration < rule->from_step) continue;
    optimizers_.emplace_back(group, rule->optimizer);
    if (all_reduce_) all_reduce_->add(group);
  }
}

const OptimizerRule* Trainer::rule_for(const nn::ParameterGroup& group) const {
  const auto found = std::ranges::find(rules_, group.name(), &OptimizerRule::name);
  return found != rules_.end() ? &*found : nullptr;
}

std::vector<float> Trainer::next_rates(int64_t iteration) {
  std::vector<float> rates;
  for (Optimizer& optimizer : optimizers_) {
    // The self-critical gradients have another scale than those that the optimiser remembers.
    if (iteration == schedule_.self_critical_from) optimizer.restart();
    const OptimizerRule& rule = *rule_for(optimizer.group());
    const double rate =
        schedule_.is_self_critical(iteration) ? rule.self_critical_rate : rule.learning_rate;
    std::ranges::copy(optimizer.next_rates(rate * schedule_.rate_factor(iteration)),
                      std::back_inserter(rates));
  }
  return rates;
}

/// Each micro-batch adds its share of the whole batch's mean loss to the gradients.
void Trainer::add_gradients(const Part& part) {
  for (const Optimizer& optimizer : optimizers_) optimizer.group().keep_gradients(!part.first);
  if (const Tensor state = loss_scale_state()) {
    const Tensor weights =
        part.batch.loss_weights().reshape({part.batch.loss_weights().elements(), 1});
    device_.run(ops::ScaleColumns{
        .in = weights, .gain = state.slice(Scaling::kNextScale, 1), .out = weights});
  }
  nn::Tape tape(device_, part.random_key, !part.is_sampled);
  const auto started = std::chrono::steady_clock::now();
  const Encoded encoded = model_.encode(tape, part.batch);
  encoder_seconds_ +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  const Temporary losses =
      model_.loss(tape, encoded, part.batch, part.is_sampled ? 0 : options_.label_smoothing);

  const Tensor loss = totals_.tensor().slice(kLossTotal, 1);
  device_.run(ops::ColumnSum{
      .in = losses.reshape({losses.elements(), 1}), .out = loss, .add = !part.first});
  if (part.is_filler) device_.run(ops::Fill{.out = loss});

  const bool reduces = all_reduce_ && part.last;
  const auto finish_gradients = [&] {
    for (const Optimizer& optimizer : optimizers_) optimizer.group().zero_unused_gradients();
    if (reduces) all_reduce_->start_those_done();
  };
  if (reduces) all_reduce_->begin();
  tape.backward([&] {
    if (reduces) finish_gradients();
  });
  finish_gradients();
  if (reduces) all_reduce_->finish(loss);
}

void Trainer::update_weights(const Tensor& rates) {
  // The clamp would turn a NaN into a number, so the gradients are checked before it.
  const Tensor guard = whole_gradient().squared_norm;
  bool add = false;
  for (const Optimizer& optimizer : optimizers_) {
    device_.run(ops::SumSquares{
        .in = optimizer.group().gradients(), .out = guard, .add = std::exchange(add, true)});
  }
  if (const Tensor state = loss_scale_state())
    device_.run(Scaling{state, guard, kStepsBeforeScaleDoubles});
  int64_t index = 0;
  for (const Optimizer& optimizer : optimizers_) {
    optimizer.update(rates.slice(Optimizer::kRates * index++, Optimizer::kRates), whole_gradient());
  }
}

}  // namespace limn
