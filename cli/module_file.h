// A module on disk: the library alone (.so), or a .tar with the library and its headers.
#pragma once

#include <string>

#include "base/file.h"

namespace hone {

// Refuses a name with another ending, or a place that cannot be written.
Status CheckModulePath(const Path& path);

Status WriteModuleFile(const Path& path, const Path& library, const std::string& name);

// By its contents: a library or a tar file, and not a model.
StatusOr<bool> IsModuleFile(const Path& path);

// The library, taken out of its tar if it is in one.
StatusOr<Descriptor> OpenModuleFile(const Path& path);

}  // namespace hone
