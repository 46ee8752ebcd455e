// What a command works on, for which machine, and where its records are.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "compiler/module/link.h"
#include "compiler/passes/passes.h"
#include "compiler/program/spec.h"
#include "db/log.h"
#include "net/client.h"

namespace hone {

// Applies --cores, gives a --device that is a GPU its target, and refuses flags that disagree.
Status ApplyMachineFlags(Options& options);

// Whether --device is cpu, cuda or cl, or else a key or a class.
bool NamesThisMachine(const Options& options);
bool NamesDevice(const Options& options);

// With the --device of this machine that runs the target.
StatusOr<Options> OnThisMachine(Options options);

// That of --server or HONE_SERVER. Having neither is bad input.
StatusOr<Client> Connect(const Options& options);

struct Subject {
  Program program;
  proto::Placement placement;
};

// The model or the SPEC.
StatusOr<ConvSpec> ReadGraph(const Options& options, bool quiet = false);

// Reads it, and optimises it.
StatusOr<Subject> LoadSubject(const Options& options, const PassObserver& observe = nullptr);

proto::Placement PlacementOf(const Options& options);

// A command's one source of records: the file that it names, else its server, else hone.db.
class Records {
 public:
  static StatusOr<Records> Open(const Options& options);

  // Empty if there is no source.
  const std::string& name() const { return name_; }
  // Whether the user chose it.
  bool named() const { return named_; }

  // With a subject, each task also gets the names of its layers. With --no-records, the source only
  // says what the device is.
  StatusOr<proto::BestReply> Best(const Options& options, const Subject* subject);
  StatusOr<proto::Selection> Export(const proto::Placement& placement);

 private:
  StatusOr<proto::BestReply> Ask(const proto::BestRequest& request);

  std::string name_;
  bool named_ = false;
  std::optional<Log> log_;
  std::optional<Client> client_;
};

}  // namespace hone
