#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "limn/report/pages.h"
#include "limn/report/tensorboard.h"
#include "limn/train/loop.h"

namespace limn::cli {

/// Keeps a run's page and its TensorBoard events current. Failing to costs only a warning.
class LiveReport final : public TrainingWatcher {
 public:
  LiveReport(const RunPaths& paths, const RunPlan& plan, const Task& task,
             const ValidationSet& validation)
      : paths_(paths), plan_(plan), task_(task), validation_(validation) {}
  /// However the run ends, the page stops saying that it is running.
  ~LiveReport() override;

  void started(const RunState& state) override;
  void stepped(const RunState& state) override;
  void saved(const RunState& state) override;

 private:
  void attempt(const std::function<void()>& action);
  void add_events(const RunState& state);
  void update(const RunState& state);
  void write_page(bool running);
  std::vector<Card> samples(const RunState& state) const;

  const RunPaths& paths_;
  const RunPlan& plan_;
  const Task& task_;
  const ValidationSet& validation_;
  std::optional<TrainingPage> page_;
  std::string position_;
  std::optional<EventFile> events_;
  int64_t first_iteration_ = 0;
  std::map<std::string, int64_t> next_iteration_;  ///< To be written, by TensorBoard's tag.
  std::chrono::steady_clock::time_point updated_;
  bool warned_ = false;
};

}  // namespace limn::cli
