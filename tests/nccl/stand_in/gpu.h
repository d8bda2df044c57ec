// The stand-in's GPU: one queue for the whole process, worked off in order by a thread. No kernel runs.
#pragma once

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

// A number from the environment, by which a test sets the scene.
inline double setting(const char* name, double otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atof(text) : otherwise;
}

class Gpu {
 public:
  // Never destroyed, since its thread may be waiting when the process ends.
  static Gpu& only() {
    static Gpu* gpu = new Gpu;
    return *gpu;
  }

  // Returns at once, as a launch does, unless the queue is full.
  void enqueue(std::function<void()> task) {
    std::unique_lock lock(mutex_);
    if (enqueued_ == 0) std::thread([this] { work(); }).detach();
    changed_.wait(lock, [&] { return tasks_.size() < kDepth; });
    tasks_.push_back(std::move(task));
    ++enqueued_;
    changed_.notify_all();
  }

  // A mark behind all that has been enqueued so far.
  long mark() {
    std::lock_guard lock(mutex_);
    return enqueued_;
  }

  bool has_passed(long mark) {
    std::lock_guard lock(mutex_);
    return finished_ >= mark;
  }

  void wait_for(long mark) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return finished_ >= mark; });
  }

 private:
  static constexpr size_t kDepth = 1024;

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return !tasks_.empty(); });
      auto task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
      ++finished_;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  long enqueued_ = 0, finished_ = 0;
};
