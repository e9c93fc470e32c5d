#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "sprl/base/types.h"

namespace Eigen {
class ThreadPoolInterface;
}

namespace sprl {

// The threads of one fit. A pool that outlived the fit would hang the child of a fork.
class Workers {
 public:
  // `interrupt` throws to stop the fit. Only the thread that calls into Workers runs it.
  Workers(int n_threads, std::function<void()> interrupt);
  ~Workers();

  // How many shards repay their start-up for about `operations` multiply-adds.
  int shards_for(double operations) const;

  // Calls body(shard, begin, size) on consecutive chunks of [0, count). Chunks are dealt to shards
  // in turn, so sums kept by shard have the same bits whichever thread runs them.
  void parallel_for(Index count, Index chunk, int n_shards,
                    const std::function<void(int, Index, Index)>& body);

  // Runs the interrupt hook if it has not run for 50 ms.
  void poll();

 private:
  int n_threads_;
  std::function<void()> interrupt_;
  std::chrono::steady_clock::time_point last_poll_;
  std::unique_ptr<Eigen::ThreadPoolInterface> pool_;
};

}  // namespace sprl
