#include "tests/simulated_cuda/memory.h"

#include <sys/mman.h>

#include <cstring>

#include "tests/simulated_cuda/result.h"

namespace simulated {
namespace {

// A whole page on every system.
constexpr size_t kGuardBytes = 65536;

size_t RoundUp(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

Allocation::Allocation(size_t bytes, size_t alignment)
    : bytes_(bytes), span_(RoundUp(bytes, kGuardBytes)) {
  void* pages = mmap(nullptr, span_ + kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(pages != MAP_FAILED, kOutOfMemory);
  pages_ = static_cast<char*>(pages);
  data_ = pages_ + span_ - RoundUp(bytes, alignment);
  Access access;
  access.Open(*this);
  std::memset(data_, 0xff, RoundUp(bytes, alignment));
}

Allocation::~Allocation() { munmap(pages_, span_ + kGuardBytes); }

bool Allocation::Holds(const void* start, size_t bytes) const {
  const size_t offset = reinterpret_cast<size_t>(start) - reinterpret_cast<size_t>(data_);
  return offset <= bytes_ && bytes <= bytes_ - offset;
}

void Allocation::SetOpen(bool open) const {
  mprotect(pages_, span_, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

}  // namespace simulated
