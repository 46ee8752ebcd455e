// Exports: the best of a log as sorted JSON Lines, fit to be checked in.
#pragma once

#include "base/file.h"
#include "db/log.h"

namespace hone {

// Whether `path` is a SQLite file or, if it is absent or empty, does not have a JSON name.
bool IsLogFile(const Path& path);

// Refuses entries that lack an id or a class, or have numbers that are not finite.
Status CheckSelection(const proto::Selection& selection);

// A line that cannot be read in full is bad input, so that rewriting a file never loses any of it.
StatusOr<proto::Selection> ReadExport(const Path& path);

// Says before any long work whether MergeIntoExport would refuse `path`.
Status CheckExportTarget(const Path& path);

// Rewrites `path` with what it held and `selection`. With `only_best`, records and plans that
// others in the file have superseded are dropped.
Status MergeIntoExport(const Path& path, const proto::Selection& selection, bool only_best = true);

// An existing log, or an export read into a log in memory.
StatusOr<Log> OpenRecords(const Path& path);

}  // namespace hone
