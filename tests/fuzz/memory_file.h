#pragma once

#include <cstddef>
#include <cstdint>

#include "base/file.h"

namespace hone {

inline Descriptor MemoryFileOf(const uint8_t* data, size_t size) {
  StatusOr<Descriptor> file = CreateMemoryFile();
  HONE_CHECK(file.ok() && WriteAll(file->get(), {reinterpret_cast<const char*>(data), size}).ok());
  return *std::move(file);
}

}  // namespace hone
