#include "emulator/doubles/streams.h"

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "emulator/doubles/calls.h"
#include "emulator/doubles/memory.h"

namespace limn::emulator {
namespace {

/// A graph replays its work in the order of capture, which is one of the orders that it allows.
using Nodes = std::vector<Work>;

struct Capture {
  cudaStream_t origin;
  cudaStreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  Nodes nodes;
  bool spoiled = false;
};

/// A point in a capture: which of its work must have run by then.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::set<size_t> after;
};

struct Queue {
  std::deque<Work> pending;
  int64_t started = 0;
  int64_t after_last_graph = 0;

  int64_t end() const { return started + std::ssize(pending); }
};

void run_until(Queue& queue, int64_t position) {
  if (queue.started >= position) return;
  const DeviceAccess access;
  while (queue.started < position) {
    const Work work = std::move(queue.pending.front());
    queue.pending.pop_front();
    ++queue.started;
    try {
      if (device().fault == cudaSuccess) work();
    } catch (const Refusal<cudaError_t>& refusal) {
      device().fault = refusal.status;
    }
  }
}

struct Stream {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  CapturePoint captured;
};

struct Event {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  int64_t position = 0;
  CapturePoint captured;
  /// Null without timing; empty until the stream has passed the event.
  std::shared_ptr<std::optional<double>> seconds;
};

void record(Event& event, cudaStream_t handle, const Stream& stream) {
  if (event.seconds) {
    event.seconds = std::make_shared<std::optional<double>>();
    enqueue(handle, [seconds = event.seconds] {
      const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
      *seconds = now.count() + device().lost_seconds;
    });
  }
  event = {stream.queue, stream.queue->end(), stream.captured, event.seconds};
}

std::set<Stream*>& streams() { return lasting<std::set<Stream*>>(); }

Stream& stream_of(cudaStream_t handle) {
  auto* stream = reinterpret_cast<Stream*>(handle);
  require(streams().contains(stream), cudaErrorInvalidResourceHandle,
          "work was given to the default stream, or to one that is destroyed");
  return *stream;
}

Event& event_of(cudaEvent_t handle) { return *reinterpret_cast<Event*>(handle); }

[[noreturn]] void spoil(Capture& capture, cudaError_t status, std::string_view action) {
  capture.spoiled = true;
  refuse(status, std::string(action) + " is not allowed during a capture");
}

void wait_for_event(cudaStream_t handle, const Event& event) {
  CapturePoint& waiter = stream_of(handle).captured;
  if (waiter.capture && waiter.capture != event.captured.capture) {
    spoil(*waiter.capture, cudaErrorStreamCaptureIsolation, "waiting for work outside the capture");
  }
  if (!event.captured.capture) {
    enqueue(handle, [event] { run_until(*event.queue, event.position); });
    return;
  }
  require(event.captured.capture->origin != nullptr, cudaErrorCapturedEvent,
          "the event was recorded in a capture that has ended");
  waiter.capture = event.captured.capture;
  waiter.after.insert(event.captured.after.begin(), event.captured.after.end());
}

Nodes end_capture(cudaStream_t handle) {
  const CapturePoint end = stream_of(handle).captured;
  require(end.capture != nullptr, cudaErrorIllegalState, "the stream is not being captured");
  Capture& capture = *end.capture;
  require(capture.origin == handle, cudaErrorStreamCaptureUnmatched,
          "a capture must end on the stream where it began");
  capture.origin = nullptr;
  for (Stream* stream : streams()) {
    if (stream->captured.capture == end.capture) stream->captured = {};
  }
  require(!capture.spoiled, cudaErrorStreamCaptureInvalidated, "the capture was spoiled");
  require(end.after.size() == capture.nodes.size(), cudaErrorStreamCaptureUnjoined,
          "a forked stream did not rejoin the capture");
  return std::move(capture.nodes);
}

using SharedNodes = std::shared_ptr<const Nodes>;

}  // namespace

void enqueue(cudaStream_t stream, Work work) {
  CapturePoint& point = stream_of(stream).captured;
  if (!point.capture) {
    stream_of(stream).queue->pending.push_back(std::move(work));
    return;
  }
  require(!point.capture->spoiled, cudaErrorStreamCaptureInvalidated, "the capture was spoiled");
  point.after.insert(point.capture->nodes.size());
  point.capture->nodes.push_back(std::move(work));
}

void enqueue_kernel(cudaStream_t stream, Work work) {
  if (!is_capturing(stream)) ++device().counters.single_launches;
  enqueue(stream, only_counts() ? Work([] {}) : std::move(work));
}

bool is_capturing(cudaStream_t stream) { return stream_of(stream).captured.capture != nullptr; }

void run_queued(cudaStream_t stream) {
  Queue& queue = *stream_of(stream).queue;
  run_until(queue, queue.end());
}

void finish(cudaStream_t stream) {
  const Stream& state = stream_of(stream);
  if (state.captured.capture) {
    spoil(*state.captured.capture, cudaErrorStreamCaptureUnsupported, "waiting for the stream");
  }
  ++device().counters.waits;
  run_queued(stream);
}

void finish_all_streams() {
  ++device().counters.waits;
  for (const Stream* stream : streams()) run_until(*stream->queue, stream->queue->end());
}

void require_no_capture(std::string_view action) {
  for (const Stream* stream : streams()) {
    Capture* capture = stream->captured.capture.get();
    if (capture == nullptr || capture->mode == cudaStreamCaptureModeRelaxed) continue;
    if (capture->mode == cudaStreamCaptureModeGlobal ||
        capture->thread == std::this_thread::get_id()) {
      spoil(*capture, cudaErrorStreamCaptureUnsupported, action);
    }
  }
}

}  // namespace limn::emulator

using namespace limn::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/,
                                         int /*priority*/) {
  return call(__func__, cudaErrorMemoryAllocation, [&] {
    *stream = reinterpret_cast<cudaStream_t>(*streams().insert(new Stream).first);
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call(__func__, cudaErrorUnknown, [&] {
    finish(stream);
    const std::unique_ptr<Stream> destroyed(&stream_of(stream));
    streams().erase(destroyed.get());
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call(__func__, cudaErrorLaunchFailure, [&] { finish(stream); });
}

cudaError_t cudaDeviceSynchronize() {
  return call(__func__, cudaErrorLaunchFailure, [&] {
    for (Stream* stream : streams()) finish(reinterpret_cast<cudaStream_t>(stream));
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call(__func__, cudaErrorMemoryAllocation, [&] {
    *event = reinterpret_cast<cudaEvent_t>(new Event);
    if ((flags & cudaEventDisableTiming) != 0) return;
    event_of(*event).seconds = std::make_shared<std::optional<double>>();
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call(__func__, cudaErrorUnknown, [&] { delete &event_of(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call(__func__, cudaErrorLaunchFailure,
              [&] { record(event_of(event), stream, stream_of(stream)); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call(__func__, cudaErrorUnknown, [&] {
    const auto& from = event_of(start).seconds;
    const auto& to = event_of(end).seconds;
    require(from && to, cudaErrorInvalidResourceHandle, "an event was made without timing");
    require(*from && *to, cudaErrorNotReady, "a timed event has not been waited for");
    *milliseconds = static_cast<float>(1e3 * (**to - **from));
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return call(__func__, cudaErrorLaunchFailure,
              [&] { enqueue(stream, [=] { function(argument); }); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call(__func__, cudaErrorLaunchFailure, [&] {
    const Event& state = event_of(event);
    if (state.captured.capture) {
      spoil(*state.captured.capture, cudaErrorCapturedEvent, "waiting for a captured event");
    }
    require_no_capture("waiting for an event");
    Counters& counters = device().counters;
    if (state.position > state.queue->started) {
      ++(state.position < state.queue->after_last_graph ? counters.paces : counters.waits);
    }
    run_until(*state.queue, state.position);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call(__func__, cudaErrorLaunchFailure, [&] { wait_for_event(stream, event_of(event)); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call(__func__, cudaErrorIllegalState, [&] {
    require(!is_capturing(stream), cudaErrorIllegalState, "the stream is already being captured");
    stream_of(stream).captured.capture = std::make_shared<Capture>(Capture{stream, mode});
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  return call(__func__, cudaErrorStreamCaptureInvalidated,
              [&] { *graph = reinterpret_cast<cudaGraph_t>(new Nodes(end_capture(stream))); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call(__func__, cudaErrorUnknown, [&] { delete reinterpret_cast<Nodes*>(graph); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return call(__func__, cudaErrorMemoryAllocation, [&] {
    require(graph != nullptr, cudaErrorInvalidValue, "there is no graph to instantiate");
    *executable = reinterpret_cast<cudaGraphExec_t>(
        new SharedNodes(std::make_shared<Nodes>(*reinterpret_cast<Nodes*>(graph))));
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call(__func__, cudaErrorUnknown,
              [&] { delete reinterpret_cast<SharedNodes*>(executable); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call(__func__, cudaErrorLaunchFailure, [&] {
    enqueue(stream, [nodes = *reinterpret_cast<SharedNodes*>(executable)] {
      for (const Work& work : *nodes) work();
    });
    Queue& queue = *stream_of(stream).queue;
    queue.after_last_graph = queue.end();
    ++device().counters.graph_launches;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
