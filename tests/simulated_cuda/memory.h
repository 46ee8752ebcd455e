// Device memory. It starts as NaNs, has a guard page behind it, and is closed to the host.
#pragma once

#include <cstddef>
#include <vector>

namespace simulated {

class Allocation {
 public:
  Allocation(size_t bytes, size_t alignment);
  Allocation(const Allocation&) = delete;
  ~Allocation();

  char* data() const { return data_; }
  // Whether the range is within it.
  bool Holds(const void* start, size_t bytes) const;
  void SetOpen(bool open) const;

 private:
  size_t bytes_;
  size_t span_;
  char* pages_;
  char* data_;
};

// Opens allocations for as long as one copy or kernel runs.
class Access {
 public:
  ~Access() {
    for (const Allocation* allocation : opened_) allocation->SetOpen(false);
  }

  void Open(const Allocation& allocation) { opened_.emplace_back(&allocation)->SetOpen(true); }

 private:
  std::vector<const Allocation*> opened_;
};

}  // namespace simulated
