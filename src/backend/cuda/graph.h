#pragma once

#include <functional>
#include <vector>

#include "backend/cuda/stream.h"

namespace limn::cuda {

/// One CUDA graph; or several, with the host's calls between them.
class Graph {
 public:
  /// Captures what `work` gives to the stream. None of it runs.
  Graph(Stream& stream, const std::function<void()>& work);

  /// Calls `action` now; or, during a capture, at this point of every launch.
  static void run_outside(Stream& stream, std::function<void()> action);

  void launch() const;

 private:
  struct Piece {
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
    std::function<void()> action_after;
  };

  void begin_piece();
  void end_piece(std::function<void()> action_after);

  Stream& stream_;
  std::vector<Piece> pieces_;
};

}  // namespace limn::cuda
