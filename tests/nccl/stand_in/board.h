// A notice board that the ranks of a communicator share over TCP, on a high port, so that a firewall can cut it off.
#pragma once

#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

inline void send_text(int connection, const std::string& text) {
  send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

// Calls `take` with each line that arrives, from a thread of its own.
inline void read_lines(int connection, std::function<void(const std::string&)> take) {
  int yes = 1;
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  std::thread([=] {
    FILE* stream = fdopen(connection, "r");
    for (char line[256]; fgets(line, sizeof line, stream);) take(line);
  }).detach();
}

// The address of the first interface that NCCL_SOCKET_IFNAME names, or else of loopback.
inline sockaddr_in own_address() {
  const char* given = std::getenv("NCCL_SOCKET_IFNAME");
  std::string wanted = given ? given + (given[0] == '=') : "lo";
  wanted = wanted.substr(0, wanted.find(','));
  ifaddrs* all = nullptr;
  getifaddrs(&all);
  sockaddr_in found{};
  for (ifaddrs* one = all; one && !found.sin_family; one = one->ifa_next) {
    if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET && wanted == one->ifa_name) {
      found = *reinterpret_cast<sockaddr_in*>(one->ifa_addr);
    }
  }
  freeifaddrs(all);
  return found;
}

// Lives in the rank that made the communicator's id. It passes every notice on to every member, also to late ones.
class Hub {
 public:
  sockaddr_in open() {
    sockaddr_in address = own_address();
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bind(listener, reinterpret_cast<sockaddr*>(&address), size);
    listen(listener, 128);
    getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size);
    std::thread([this, listener] {
      while (true) admit(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    }).detach();
    return address;
  }

 private:
  void admit(int member) {
    std::lock_guard lock(mutex_);
    members_.push_back(member);
    send_text(member, history_);
    read_lines(member, [this](const std::string& notice) { pass_on(notice); });
  }

  void pass_on(const std::string& notice) {
    std::lock_guard lock(mutex_);
    history_ += notice;
    for (int member : members_) send_text(member, notice);
  }

  std::mutex mutex_;
  std::vector<int> members_;
  std::string history_;
};

// One member's copy. A notice is a key and a value, neither with a space in it.
class Board {
 public:
  // Tries for ever, so that a blocked port is a hang.
  explicit Board(sockaddr_in hub) {
    while (true) {
      connection_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
      if (connect(connection_, reinterpret_cast<sockaddr*>(&hub), sizeof hub) == 0) break;
      close(connection_);
      sleep(1);
    }
    read_lines(connection_, [this](const std::string& notice) { pin(notice); });
  }

  void post(const std::string& key, const std::string& value) { send_text(connection_, key + " " + value + "\n"); }

  std::string await(const std::string& key) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return notices_.count(key); });
    return notices_[key];
  }

 private:
  void pin(const std::string& notice) {
    std::lock_guard lock(mutex_);
    size_t space = notice.find(' ');
    notices_[notice.substr(0, space)] = notice.substr(space + 1, notice.size() - space - 2);
    changed_.notify_all();
  }

  int connection_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> notices_;
};
