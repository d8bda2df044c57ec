// Answers for libnccl. It keeps NCCL's rules of who waits for whom, and moves no data.
//
// - Making a communicator waits for all its ranks, and then takes STAND_IN_INIT_SECONDS.
// - So does its first collective, in which NCCL connects, with STAND_IN_CONNECT_SECONDS.
// - A later call returns at once. On the GPU it ends when its partners have reached the same call.
// - Collectives that differ in kind or size never end.
//
// Each function declares only the leading parameters that it needs.

#include <algorithm>
#include <cstring>

#include "board.h"
#include "gpu.h"

using std::string;
using std::to_string;

namespace {

struct UniqueId {
  char bytes[128];
};

struct Communicator {
  Board* board;
  string name;  // those that were split from one another share a board
  int rank, size;
  std::map<string, long> counts = {};

  // A key for the next call of some kind, the same on each rank that makes it.
  string next(const string& kind) { return name + "/" + kind + "/" + to_string(++counts[kind]) + "/"; }

  void post(const string& call, const string& value) { board->post(call + to_string(rank), value); }

  string await(const string& call, int other) { return board->await(call + to_string(other)); }

  // What each rank brought to a meeting.
  std::vector<string> meet(const string& kind, const string& value) {
    string call = next(kind);
    post(call, value);
    std::vector<string> values;
    for (int other = 0; other < size; ++other) values.push_back(await(call, other));
    return values;
  }
};

struct Operation {
  Communicator* communicator;
  string call, shape;
  std::vector<int> partners;
};

thread_local int open_groups = 0;
thread_local std::vector<Operation> grouped;

void take_seconds(const char* name) { usleep(1e6 * setting(name, 0)); }

// Operations of one group start together, or a send and a receive in it would wait for each other.
void carry_out(const std::vector<Operation>& operations) {
  for (const auto& own : operations) own.communicator->post(own.call, own.shape);
  for (const auto& own : operations) {
    for (int partner : own.partners) {
      while (own.communicator->await(own.call, partner) != own.shape) pause();
    }
  }
}

int launch() {
  if (open_groups == 0 && !grouped.empty()) {
    Gpu::only().enqueue([operations = grouped] { carry_out(operations); });
    grouped.clear();
  }
  return 0;
}

int collective(Communicator* communicator, const string& kind, size_t count) {
  if (!communicator->counts.count("connect")) {
    communicator->meet("connect", "-");
    take_seconds("STAND_IN_CONNECT_SECONDS");
  }
  Operation operation{communicator, communicator->next("collective"), kind + to_string(count), {}};
  for (int rank = 0; rank < communicator->size; ++rank) operation.partners.push_back(rank);
  grouped.push_back(operation);
  return launch();
}

int transfer(Communicator* communicator, int from, int to, size_t count) {
  string call = communicator->next(to_string(from) + ">" + to_string(to));
  grouped.push_back({communicator, call, to_string(count), {from, to}});
  return launch();
}

int give(int* place, int value) {
  *place = value;
  return 0;
}

}  // namespace

extern "C" {

int ncclGetUniqueId(UniqueId* id) {
  sockaddr_in address = (new Hub)->open();
  std::memcpy(id, &address, sizeof address);
  return 0;
}

int ncclCommInitRank(Communicator** made, int size, UniqueId id, int rank) {
  sockaddr_in address;
  std::memcpy(&address, &id, sizeof address);
  *made = new Communicator{new Board(address), "", rank, size};
  (*made)->meet("init", "-");
  take_seconds("STAND_IN_INIT_SECONDS");
  return 0;
}

int ncclCommInitRankConfig(Communicator** made, int size, UniqueId id, int rank) {
  return ncclCommInitRank(made, size, id, rank);
}

int ncclCommInitRankScalable(Communicator** made, int size, int rank, int, UniqueId* ids) {
  return ncclCommInitRank(made, size, ids[0], rank);
}

// torch's keys keep the ranks in their order. A negative colour takes part without joining.
int ncclCommSplit(Communicator* parent, int colour, int, Communicator** made) {
  string own = to_string(colour), name = parent->next("child") + own;
  auto colours = parent->meet("split", own);
  int rank = std::count(colours.begin(), colours.begin() + parent->rank, own);
  int size = std::count(colours.begin(), colours.end(), own);
  *made = colour < 0 ? nullptr : new Communicator{parent->board, name, rank, size};
  take_seconds("STAND_IN_INIT_SECONDS");
  return 0;
}

int ncclCommCount(Communicator* communicator, int* count) { return give(count, communicator->size); }
int ncclCommUserRank(Communicator* communicator, int* rank) { return give(rank, communicator->rank); }
int ncclCommGetAsyncError(Communicator*, int* error) { return give(error, 0); }
int ncclCommFinalize() { return 0; }
int ncclCommDestroy() { return 0; }
int ncclCommAbort() { return 0; }
int ncclCommRegister() { return 0; }
int ncclCommDeregister() { return 0; }

int ncclGroupStart() {
  ++open_groups;
  return 0;
}

int ncclGroupEnd() {
  --open_groups;
  return launch();
}

int ncclSend(void*, size_t count, int, int peer, Communicator* own) { return transfer(own, own->rank, peer, count); }
int ncclRecv(void*, size_t count, int, int peer, Communicator* own) { return transfer(own, peer, own->rank, count); }
int ncclBcast(void*, size_t count, int, int, Communicator* own) { return collective(own, "Broadcast", count); }

// From NCCL 2.32 each collective also has a form that takes options at the end.
#define COLLECTIVE(kind, ...)                                                  \
  int nccl##kind(void*, void*, size_t count, __VA_ARGS__, Communicator* own) { \
    return collective(own, #kind, count);                                      \
  }                                                                            \
  int nccl##kind##Config(void*, void*, size_t count, __VA_ARGS__, Communicator* own) __attribute__((alias("nccl" #kind)));

using Type = int;
using Reduction = int;
using Root = int;
COLLECTIVE(AllReduce, Type, Reduction)
COLLECTIVE(ReduceScatter, Type, Reduction)
COLLECTIVE(Reduce, Type, Reduction, Root)
COLLECTIVE(Broadcast, Type, Root)
COLLECTIVE(AllGather, Type)
COLLECTIVE(AlltoAll, Type)
}
