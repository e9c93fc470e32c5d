#include "sprl/base/workers.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <utility>

namespace sprl {
namespace {

constexpr double kOperationsPerShard = 1e5;
constexpr std::chrono::milliseconds kPollPeriod(50);

// Shared with the pool's tasks, which may start after the loop that they were to help has ended.
struct Loop {
  std::atomic<int> next_shard{0};
  std::atomic<int> finished_shards{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error;
};

}  // namespace

Workers::Workers(int n_threads, std::function<void()> interrupt)
    : n_threads_(n_threads),
      interrupt_(std::move(interrupt)),
      last_poll_(std::chrono::steady_clock::now()) {}

Workers::~Workers() = default;

int Workers::shards_for(double operations) const {
  return static_cast<int>(std::clamp<double>(operations / kOperationsPerShard, 1, n_threads_));
}

void Workers::poll() {
  const auto now = std::chrono::steady_clock::now();
  if (now - last_poll_ < kPollPeriod) return;
  last_poll_ = now;
  interrupt_();
}

void Workers::parallel_for(Index count, Index chunk, int n_shards,
                           const std::function<void(int, Index, Index)>& body) {
  const auto loop = std::make_shared<Loop>();
  const auto run_shards = [=, &body](Workers* poller) {
    for (int shard; (shard = loop->next_shard++) < n_shards; ++loop->finished_shards) {
      try {
        for (Index at = shard * chunk; at < count && !loop->failed; at += n_shards * chunk) {
          body(shard, at, std::min(chunk, count - at));
          if (poller) poller->poll();
        }
      } catch (...) {
        if (!loop->failed.exchange(true)) loop->error = std::current_exception();
      }
    }
  };
  if (n_shards > 1 && !pool_) pool_ = std::make_unique<Eigen::ThreadPool>(n_threads_ - 1);
  for (int helper = 1; helper < n_shards; ++helper) pool_->Schedule([=] { run_shards(nullptr); });
  run_shards(this);
  while (loop->finished_shards < n_shards) std::this_thread::yield();
  if (loop->error) std::rethrow_exception(std::exchange(loop->error, nullptr));
}

}  // namespace sprl
