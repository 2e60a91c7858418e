#include "roll_call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

namespace limn {
namespace {

/// "rank 1 on a has", or "rank 1 on a, rank 2 on b have".
std::string subject(const std::vector<std::string>& names) {
  constexpr size_t kMostNamed = 8;
  const size_t named = std::min(kMostNamed, names.size());
  return fmt::format("{}{} {}", fmt::join(std::span(names).first(named), ", "),
                     named < names.size() ? fmt::format(" and {} more", names.size() - named) : "",
                     names.size() > 1 ? "have" : "has");
}

}  // namespace

std::string describe_silence(const std::vector<std::string>& names, Seconds timeout) {
  return fmt::format(
      "{} not answered for {:g} seconds: a process is stopped, or a machine or the network has "
      "failed",
      subject(names), timeout.count());
}

RollCall::RollCall(std::vector<std::string> names, Seconds timeout) : timeout_(timeout) {
  for (std::string& name : names) ranks_.push_back({.name = std::move(name)});
}

void RollCall::read_line(int rank, const Heartbeat& heartbeat) {
  Rank& sender = ranks_.at(rank);
  if (heartbeat.progress != sender.last.progress) sender.idle = sender.holding = Seconds(0);
  sender.silent = Seconds(0);
  sender.last = heartbeat;
}

std::optional<std::string> RollCall::advance(Seconds time) {
  // If no rank waits or makes progress, they are all in one long step, and none is holding up
  // another.
  const bool any_may_wait = std::ranges::any_of(ranks_, [&](const Rank& rank) {
    return rank.last.waiting || rank.last.waits_unseen || rank.idle < timeout_ / 4;
  });
  bool overdue = false;
  bool deadlocked = !all_have_left();
  for (Rank& rank : ranks_) {
    rank.idle += time;
    if (!rank.last.leaving) rank.silent += time;
    if (any_may_wait && !rank.last.waiting) rank.holding += time;
    overdue = overdue || rank.silent >= timeout_ || rank.holding >= timeout_;
    deadlocked = deadlocked && rank.last.waiting && rank.idle >= timeout_;
  }
  return overdue || deadlocked ? std::optional(blame()) : std::nullopt;
}

bool RollCall::all_have_left() const {
  return std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.last.leaving; });
}

std::string RollCall::blame() const {
  const auto names_of = [&](const auto& is_named) {
    std::vector<std::string> names;
    for (const Rank& rank : ranks_) {
      if (is_named(rank)) names.push_back(rank.name);
    }
    return names;
  };
  const auto silent = names_of([&](const Rank& rank) { return rank.silent >= timeout_ / 2; });
  if (!silent.empty()) return describe_silence(silent, timeout_);

  // A rank that waits for its GPU looks like one that hangs, and one that hangs inside MPI looks
  // like one that waits. So of the ranks that look alike, those that have come least far are named.
  const auto holds_up = [&](const Rank& rank) { return rank.holding >= timeout_ / 2; };
  const bool all_wait = std::ranges::none_of(ranks_, holds_up);
  const auto position = [&](const Rank& rank) {
    return all_wait || holds_up(rank) ? rank.last.waits : std::numeric_limits<uint64_t>::max();
  };
  const uint64_t least = position(*std::ranges::min_element(ranks_, {}, position));
  const auto behind = names_of([&](const Rank& rank) { return position(rank) == least; });
  if (all_wait && behind.size() == ranks_.size()) {
    return fmt::format(
        "every rank has waited {:g} seconds for the others: the network has failed, or MPI hangs",
        timeout_.count());
  }
  const bool in_gpu_step = behind.size() > 1 && ranks_[0].last.waits_unseen;
  return fmt::format("{} made no progress for {:g} seconds{}", subject(behind), timeout_.count(),
                     in_gpu_step ? ". One GPU or link that hangs stalls them all, and "
                                   "NCCL_DEBUG=INFO may tell which"
                                 : "");
}

}  // namespace limn
