#include "backend/cuda/graph.h"

#include <utility>

#include "backend/cuda/status.h"

namespace limn::cuda {

using GraphHandle = Owned<cudaGraph_t, cudaGraphDestroy>;

Graph::Graph(Stream& stream, const std::function<void()>& work) : stream_(stream) {
  begin_piece();
  try {
    work();
  } catch (...) {
    // The stream is of no use until its capture has ended.
    cudaGraph_t graph = nullptr;
    if (stream.capturing_graph() != nullptr) cudaStreamEndCapture(stream.get(), &graph);
    stream.set_capturing_graph(nullptr);
    const GraphHandle discarded(graph);
    throw;
  }
  end_piece({});
}

// A destructor cannot throw, and the next call to the card reports any failure.
Graph::~Graph() { cudaEventSynchronize(finished_.get()); }

void Graph::run_outside(Stream& stream, std::function<void()> action) {
  Graph* graph = stream.capturing_graph();
  if (graph == nullptr) return action();
  graph->end_piece(std::move(action));
  graph->begin_piece();
}

void Graph::launch() {
  for (const Piece& piece : pieces_) {
    check(cudaGraphLaunch(piece.executable.get(), stream_.get()), "cudaGraphLaunch");
    if (piece.action_after) piece.action_after();
  }
  finished_.record(stream_.get());
}

void Graph::begin_piece() {
  // The default mode would forbid other threads' CUDA calls during the capture.
  check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal),
        "cudaStreamBeginCapture");
  stream_.set_capturing_graph(this);
}

void Graph::end_piece(std::function<void()> action_after) {
  stream_.set_capturing_graph(nullptr);
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream_.get(), &graph), "cudaStreamEndCapture");
  const GraphHandle captured(graph);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
  pieces_.push_back({decltype(Piece::executable)(executable), std::move(action_after)});
}

}  // namespace limn::cuda
