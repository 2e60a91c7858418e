#pragma once

#include <functional>
#include <vector>

#include <memory>
#include <utility>
#include "backend/cuda/stream.h"

namespace limn::cuda {

/// Captured work. It is one CUDA graph, or several if host calls such as all-reduces lie between
/// them.
class Graph {
 public:
  /// Captures what `work` queues on the stream, without running it.
  Graph(Stream& stream, const std::function<void()>& work);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  /// Waits for the last launch, which may still be using what the graph keeps alive.
  ~Graph();

  /// Calls `action` now. During a capture, it is instead called at this point of every launch.
  static void run_outside(Stream& stream, std::function<void()> action);

  /// Shares the ownership of something that the captured kernels need, such as a cuDNN plan.
  void keep_alive(std::shared_ptr<const void> resource) {
    resources_.push_back(std::move(resource));
  }

  void launch();

 private:
  struct Piece {
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
    std::function<void()> action_after;
  };

  void begin_piece();
  void end_piece(std::function<void()> action_after);

  Stream& stream_;
  std::vector<std::shared_ptr<const void>> resources_;
  std::vector<Piece> pieces_;
  Event finished_;
};

}  // namespace limn::cuda
