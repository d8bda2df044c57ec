// Answers for libcudart, libcuda and libcublas. Memory is the host's and copies are real, but a kernel does nothing.
//
// It keeps three of CUDA's rules that are easily broken:
// - A GPU can map the memory of eight others at most.
// - Asking after an event makes a context on the thread's device, which is GPU 0 until the thread chooses another.
// - Asking after an event spoils a graph's capture, unless the thread has left the global capture mode.
//
// Each function declares only the leading parameters that it needs.

#include <dlfcn.h>
#include <driver_types.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>

#include "gpu.h"

namespace {

using Clock = std::chrono::steady_clock;

struct Event {
  long mark;
  Clock::time_point recorded;
};

constexpr int kVersion = 13020, kMostGpus = 16;
const int gpus = setting("STAND_IN_GPUS", 1);
const size_t memory = setting("STAND_IN_MEMORY", 1 << 30);

std::atomic<size_t> allocated;
std::atomic<bool> has_context[kMostGpus];
std::atomic<int> peers[kMostGpus];
std::atomic<void*> capturing_stream;
std::atomic<bool> capture_spoilt;
thread_local int device = 0;
thread_local int capture_mode = cudaStreamCaptureModeGlobal;

template <typename Place, typename Value>
int give(Place* place, Value value) {
  *place = Place(value);
  return cudaSuccess;
}

int nothing() { return cudaSuccess; }

}  // namespace

#define DOES_NOTHING(name) \
  int name() { return cudaSuccess; }

extern "C" {

// Devices and contexts

int cudaDriverGetVersion(int* version) { return give(version, kVersion); }
int cudaRuntimeGetVersion(int* version) { return give(version, kVersion); }
int cudaGetDeviceCount(int* count) { return give(count, gpus); }
int cudaGetDevice(int* current) { return give(current, device); }
int cudaDeviceGetAttribute(int* value) { return give(value, 0); }
int cudaDeviceCanAccessPeer(int* can) { return give(can, 1); }
int cudaDeviceEnablePeerAccess() { return ++peers[device] > 8 ? cudaErrorTooManyPeers : cudaSuccess; }
DOES_NOTHING(cudaGetLastError)
DOES_NOTHING(cudaPeekAtLastError)
DOES_NOTHING(cuInit)

int cudaSetDevice(int chosen) {
  if (chosen >= gpus) return cudaErrorInvalidDevice;
  has_context[device = chosen] = true;
  return cudaSuccess;
}

int cudaGetDeviceProperties(cudaDeviceProp* properties) {
  *properties = {};
  std::strcpy(properties->name, "Stand-in");
  properties->major = 9;
  properties->totalGlobalMem = memory;
  properties->multiProcessorCount = 8;
  properties->warpSize = 32;
  properties->maxThreadsPerBlock = 1024;
  properties->maxThreadsPerMultiProcessor = 2048;
  properties->sharedMemPerBlock = 48 << 10;
  for (int axis : {0, 1, 2}) properties->maxGridSize[axis] = properties->maxThreadsDim[axis] = 65535;
  return cudaSuccess;
}

int cuDevicePrimaryCtxGetState(int asked, unsigned*, int* active) { return give(active, has_context[asked].load()); }
int cuCtxGetCurrent(intptr_t* context) { return give(context, 1 + device); }

// torch finds the driver's functions by name. Those that are not here do nothing.
int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long, int* found) {
  void* own = dlsym(RTLD_DEFAULT, name);
  *function = own ? own : reinterpret_cast<void*>(nothing);
  return found ? give(found, cudaDriverEntryPointSuccess) : cudaSuccess;
}

// Memory. Pages that nobody touches cost nothing, so it is never given back.

int cudaMallocHost(void** place, size_t size) {
  return give(place, mmap(nullptr, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

int cudaMalloc(void** place, size_t size) {
  if (allocated + size > memory) return cudaErrorMemoryAllocation;
  allocated += size;
  return cudaMallocHost(place, size);
}

int cudaHostAlloc(void** place, size_t size) { return cudaMallocHost(place, size); }
int cudaMemGetInfo(size_t* free, size_t* total) { return give(free, memory - allocated) + give(total, memory); }
int cudaPointerGetAttributes(cudaPointerAttributes* attributes) { return give(attributes, cudaPointerAttributes{}); }
DOES_NOTHING(cudaFree)
DOES_NOTHING(cudaFreeHost)
DOES_NOTHING(cudaHostRegister)

int cudaMemcpy(void* to, void* from, size_t size) {
  std::memmove(to, from, size);
  return cudaSuccess;
}

int cudaMemcpyAsync(void* to, void* from, size_t size) { return cudaMemcpy(to, from, size); }
int cudaMemcpyPeerAsync(void* to, int, void* from, int, size_t size) { return cudaMemcpy(to, from, size); }

int cudaMemsetAsync(void* to, int value, size_t size) {
  std::memset(to, value, size);
  return cudaSuccess;
}

// Kernels

DOES_NOTHING(__cudaGetKernel)
DOES_NOTHING(__cudaLaunchKernel)
DOES_NOTHING(cudaLaunchKernel)
DOES_NOTHING(cudaLaunchKernelExC)
DOES_NOTHING(cudaFuncSetAttribute)
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks) { return give(blocks, 2); }
int cublasCreate_v2(intptr_t* handle) { return give(handle, 1); }
DOES_NOTHING(cublasSetStream_v2)
DOES_NOTHING(cublasSetWorkspace_v2)
DOES_NOTHING(cublasSetMathMode)
int cublasGetMathMode(void*, int* mode) { return give(mode, 0); }
DOES_NOTHING(cublasGemmEx)

// Streams, which all feed the one queue

int cudaStreamCreateWithFlags(void** stream) { return give(stream, std::aligned_alloc(256, 256)); }
int cudaStreamCreateWithPriority(void** stream) { return cudaStreamCreateWithFlags(stream); }
int cudaStreamGetPriority(void*, int* priority) { return give(priority, 0); }
int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) { return give(least, 0) + give(greatest, -3); }
int cudaStreamQuery() { return Gpu::only().has_passed(Gpu::only().mark()) ? cudaSuccess : cudaErrorNotReady; }
DOES_NOTHING(cudaStreamWaitEvent)
DOES_NOTHING(cudaStreamDestroy)

int cudaDeviceSynchronize() {
  Gpu::only().wait_for(Gpu::only().mark());
  return cudaSuccess;
}

int cudaStreamSynchronize() { return cudaDeviceSynchronize(); }

// Events

int cudaEventCreate(Event** event) { return give(event, new Event{}); }
int cudaEventCreateWithFlags(Event** event) { return cudaEventCreate(event); }
int cudaEventRecord(Event* event) { return give(event, Event{Gpu::only().mark(), Clock::now()}); }
int cudaEventRecordWithFlags(Event* event) { return cudaEventRecord(event); }
DOES_NOTHING(cudaEventDestroy)

int cudaEventQuery(Event* event) {
  has_context[device] = true;
  if (capturing_stream && capture_mode == cudaStreamCaptureModeGlobal) {
    capture_spoilt = true;
    return cudaErrorStreamCaptureUnsupported;
  }
  return Gpu::only().has_passed(event->mark) ? cudaSuccess : cudaErrorNotReady;
}

int cudaEventSynchronize(Event* event) {
  Gpu::only().wait_for(event->mark);
  return cudaSuccess;
}

int cudaEventElapsedTime(float* milliseconds, Event* first, Event* last) {
  return give(milliseconds, std::chrono::duration<float, std::milli>(last->recorded - first->recorded).count());
}

// Graphs, which stay empty

int cudaThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

int cuThreadExchangeStreamCaptureMode(int* mode) { return cudaThreadExchangeStreamCaptureMode(mode); }

int cudaStreamBeginCapture(void* stream) {
  capturing_stream = stream;
  return cudaSuccess;
}

int cudaStreamEndCapture(void*, intptr_t* graph) {
  capturing_stream = nullptr;
  return capture_spoilt.exchange(false) ? cudaErrorStreamCaptureInvalidated : give(graph, 1);
}

int cudaStreamIsCapturing(void* stream, int* status) { return give(status, stream && stream == capturing_stream); }

int cudaStreamGetCaptureInfo(void* stream, int* status, unsigned long long* id) {
  if (id) *id = 1;
  return cudaStreamIsCapturing(stream, status);
}

int cudaGraphGetNodes(void*, void*, size_t* count) { return give(count, 1); }
int cudaGraphInstantiateWithFlags(intptr_t* runnable) { return give(runnable, 1); }
DOES_NOTHING(cudaGraphLaunch)
DOES_NOTHING(cudaGraphDestroy)
DOES_NOTHING(cudaGraphExecDestroy)
}
