#pragma once

#include <map>
#include <memory>
#include <string>

#include "proto/report.pb.h"
#include "tests/support/command_test.h"

namespace hone {

// Real servers and workers on loopback. Each has a name: its pid is in the file of that name, and
// its output in NAME.log.
class FarmTest : public CommandTest {
 protected:
  // On the same port as before, if there was one. `prefix` goes before the command.
  void StartServer(const std::string& flags = "", const std::string& prefix = "");
  void Start(const std::string& name, const std::string& line) {
    processes_[name] = Background(line, name);
  }
  // Returns once it is attached.
  void StartWorker(const std::string& name, const std::string& flags,
                   const std::string& prefix = "");
  void Signal(const std::string& name, const std::string& signal) {
    Ok(fmt::format("kill -{} $(cat {})", signal, name));
  }
  Status Finish(const std::string& name) {
    return processes_.at(name)->Finish(Within(120)).status();
  }

  // A command line for hone as the admin.
  static std::string Admin(const std::string& arguments) {
    return "hone " + arguments + " --server state/admin.access";
  }
  std::string Detach(const std::string& arguments) {
    return Json<proto::Progress>(Admin("tune --detach " + arguments)).id();
  }
  void AwaitDevices(const std::string& pattern) {
    Await(Admin("devices") + " | grep -E '" + pattern + "'");
  }
  // The job finishes with exactly `trials`, each stored once.
  void ExpectFinishes(const std::string& job, int trials);

  std::string address_ = "127.0.0.1:0";

 private:
  std::map<std::string, std::unique_ptr<Process>> processes_;
};

}  // namespace hone
