#include "thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace customop::runtime {
namespace {

// More ranges than threads, so that a slow range or a late thread holds nobody up for long.
constexpr int64_t kRangesPerThread = 8;
// Waking a sleeping thread takes about this long, so a thread looks out for that long first.
constexpr std::chrono::microseconds kPatience{100};

// The CPUs that a thread may run on.
class Cpus {
 public:
#ifdef __linux__
  Cpus() { known_ = sched_getaffinity(0, sizeof set_, &set_) == 0; }
  int Count() const { return known_ ? CPU_COUNT(&set_) : std::thread::hardware_concurrency(); }
  // Moves this thread, whose CPUs these are, to the others.
  void Follow(const Cpus& others) {
    if (!others.known_ || CPU_EQUAL(&set_, &others.set_)) return;
    set_ = others.set_;
    sched_setaffinity(0, sizeof set_, &set_);
  }

 private:
  cpu_set_t set_;
  bool known_;
#else
  int Count() const { return std::thread::hardware_concurrency(); }
  void Follow(const Cpus&) {}
#endif
};

struct Loop {
  // Takes ranges until none is left.
  void Work() {
    for (int64_t range; (range = next++) < ranges;) {
      if (body(context, Edge(range), Edge(range + 1)) == 0) continue;
      failed = true;
      next = ranges;
    }
  }
  int64_t Edge(int64_t range) const {
    return begin + range * (count / ranges) + std::min(range, count % ranges);
  }

  RangeBody body;
  void* context;
  int64_t begin;
  int64_t count;
  int64_t ranges;
  const Cpus& cpus;
  int seats;
  // Helpers round, and treat subnormals, as the caller does.
  std::fenv_t arithmetic{};
  std::atomic<int64_t> next{0};
  std::atomic<int> helpers{0};
  std::atomic<bool> failed{false};
};

template <class Condition>
bool Spin(Condition&& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

// A caller works on its own loop, and idle threads join in. So loops from several threads, and
// nested ones, share the threads and cannot deadlock.
class Pool {
 public:
  // Never destroyed. A forked child, which has none of the threads, starts another.
  static Pool& Get() {
    static std::atomic<Pool*> pool{nullptr};
    [[maybe_unused]] static const int once =
        pthread_atfork(nullptr, nullptr, [] { pool = nullptr; });
    Pool* current = pool;
    if (current) return *current;
    auto made = std::make_unique<Pool>();
    return pool.compare_exchange_strong(current, made.get()) ? *made.release() : *current;
  }

  int Threads(const Cpus& cpus) const { return std::min(cpus.Count(), most_threads_); }

  void Run(Loop& loop) {
    {
      const std::lock_guard lock(mutex_);
      while (threads_ < loop.seats && StartThread()) ++threads_;
      open_.push_back(&loop);
      ++posted_;
    }
    work_.notify_all();
    loop.Work();

    std::unique_lock lock(mutex_);
    open_.erase(std::find(open_.begin(), open_.end(), &loop));
    lock.unlock();
    const auto done = [&] { return loop.helpers == 0; };
    if (Spin(done)) return;
    lock.lock();
    left_.wait(lock, done);
  }

 private:
  static int MostThreads() {
    const char* text = std::getenv("OMP_NUM_THREADS");
    const long count = text ? std::strtol(text, nullptr, 10) : 0;
    return count > 0 && count < INT32_MAX ? count : INT32_MAX;
  }

  // If there can be no more threads, the loop runs on those there are.
  bool StartThread() {
    const auto serve = [](void* pool) -> void* { static_cast<Pool*>(pool)->Serve(); };
    pthread_t thread;
    return pthread_create(&thread, nullptr, serve, this) == 0 && pthread_detach(thread) == 0;
  }

  [[noreturn]] void Serve() {
    Cpus cpus;
    std::unique_lock lock(mutex_);
    for (;;) {
      const auto wanted = [](Loop* loop) { return loop->seats && loop->next < loop->ranges; };
      const auto found = std::find_if(open_.begin(), open_.end(), wanted);
      if (found == open_.end()) {
        const auto news = [this, seen = posted_.load()] { return posted_ != seen; };
        lock.unlock();
        Spin(news);
        lock.lock();
        work_.wait(lock, news);
        continue;
      }
      Loop& loop = **found;
      --loop.seats;
      ++loop.helpers;
      lock.unlock();
      cpus.Follow(loop.cpus);
      std::fesetenv(&loop.arithmetic);
      loop.Work();
      lock.lock();
      // The caller may return, and the loop be gone, as soon as this is zero.
      if (--loop.helpers == 0) left_.notify_all();
    }
  }

  const int most_threads_ = MostThreads();
  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable left_;
  std::vector<Loop*> open_;
  std::atomic<uint64_t> posted_{0};
  int threads_ = 0;
};

}  // namespace

bool ParallelFor(int64_t begin, int64_t end, int64_t grain, RangeBody body, void* context) {
  if (end <= begin) return true;
  Pool& pool = Pool::Get();
  const Cpus cpus;
  const int64_t count = end - begin;
  const int64_t most_ranges = count / std::max<int64_t>(grain, 1);
  const int threads = static_cast<int>(std::min<int64_t>(pool.Threads(cpus), most_ranges));
  if (threads <= 1) return body(context, begin, end) == 0;

  Loop loop{body, context,    begin, count, std::min(most_ranges, threads * kRangesPerThread),
            cpus, threads - 1};
  std::fegetenv(&loop.arithmetic);
  pool.Run(loop);
  return !loop.failed;
}

}  // namespace customop::runtime
