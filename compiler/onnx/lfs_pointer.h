#pragma once

#include "base/file.h"

namespace hone {

// Refuses the stand-in that a clone without Git LFS has in place of a large file. Any other path
// passes, even one that cannot be read.
Status CheckNotLfsPointer(const Path& path);

}  // namespace hone
