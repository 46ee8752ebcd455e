#include <CLI/CLI.hpp>
#include <clocale>
#include <csignal>

#include "cli/commands.h"
#include "cli/print.h"
#include "cli/subject.h"
#include "compiler/module/compile.h"
#include "proto/report.pb.h"

namespace hone {
namespace {

using Action = Status (*)(const Options&);

CLI::Validator From1To(int most) { return CLI::Range(1, most).description(""); }

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("hone ") + kVersion);
    app_.require_subcommand(1);
    app_.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    AddTune();
    AddCompile();
    AddRun();
    AddQuantize();
    AddModel(AddModelCommand("tasks", "List a model's tuning tasks", Tasks));
    CLI::App* best = AddModelCommand(
        "best", "Show the best schedules of a model, a conv, a device or a job", Best);
    AddModel(best);
    AddRecords(best);
    AddBorrowing(best);
    best->add_option("--job", options_.job, "The tasks of this job on the server");
    AddRecordsCommands();
    AddServe();
    AddFarmCommands();
  }

  // Returns the exit status.
  int Execute(int argc, char** argv) {
    Status status;
    try {
      app_.parse(argc, argv);
      status = Dispatch();
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      options_.json = std::count(argv, argv + argc, std::string_view("--json")) > 0;
      const bool unknown = argc > 1 && argv[1][0] != '-' && app_.get_subcommands().empty();
      status = BadInput("{}. Try --help",
                        unknown ? fmt::format("'{}' is not a command", argv[1]) : error.what());
    } catch (const std::bad_alloc&) {
      status = Failure("out of memory");
    } catch (const std::system_error& error) {
      status = Failure("{}", error.what());
    }
    if (!status.ok()) Report(status);
    return ExitStatus(status);
  }

 private:
  Status Dispatch() {
    // --dump-code needs no value, so it may have taken the model's name for one.
    if (dump_code_->count() > 0) {
      const bool took_model = options_.model.empty() && options_.conv2d.empty();
      if (took_model) options_.model = dump_kinds_;
      options_.dump_code = took_model ? "" : dump_kinds_;
    }
    // --device cpu, cuda or cl keeps a command to this machine and its own log.
    const char* server = std::getenv("HONE_SERVER");
    if (server != nullptr && options_.server.empty() && !NamesThisMachine(options_))
      options_.server = server;
    HONE_RETURN_IF_ERROR(ApplyMachineFlags(options_));
    return action_(options_);
  }

  void Report(const Status& status) const {
    Notice("error: " + Message(status));
    if (!options_.json || PrintedJson()) return;
    proto::ErrorReport report;
    report.set_error(Utf8(Message(status)));
    PrintJson(report);
  }

  CLI::App* AddCommand(CLI::App* parent, const char* name, const char* description, Action action) {
    CLI::App* command = parent->add_subcommand(name, description);
    command->callback([this, action] { action_ = action; });
    command->add_flag("--json", options_.json, "Print one JSON object");
    return command;
  }

  CLI::App* AddClientCommand(const char* name, const char* description, Action action,
                             CLI::App* parent = nullptr) {
    CLI::App* command = AddCommand(parent != nullptr ? parent : &app_, name, description, action);
    command->add_option("--server", options_.server, "An access file (default: HONE_SERVER)");
    command->add_option("--rpc-tracker", options_.rpc_tracker,
                        "HOST:PORT, in place of the file's address");
    return command;
  }

  void AddTarget(CLI::App* command) {
    command->add_option(
        "--target", options_.target,
        "native (or llvm), x86-64-v3, aarch64, pi5, cuda, opencl, a TVM target string, ...");
    command->add_option("--gpu", options_.gpu, "Which of this machine's GPUs, from 0")
        ->check(CLI::Range(0, 255).description(""));
  }

  void AddDevice(CLI::App* command) {
    AddTarget(command);
    command->add_option("--device,--rpc-key", options_.device,
                        "A worker's key, a device class, or cpu, cuda or cl for this machine");
  }

  CLI::App* AddModelCommand(const char* name, const char* description, Action action) {
    CLI::App* command = AddClientCommand(name, description, action);
    AddDevice(command);
    command->add_option("--threads", options_.threads, "Default: the allowed physical cores")
        ->check(From1To(kMaxThreads));
    command->add_option("--cores", options_.cores, "big, little, all, or a list such as 0,2-3");
    command->add_option(
        "--precision", options_.precision,
        "Of float convs: fp32 (the default), or bf16, fp16 or tf32 where the target has it");
    command
        ->add_option("--requantize", options_.requantize,
                     "How int8 layers scale their sums (default: float)")
        ->check(CLI::IsMember({"float", "fixed"}));
    AddInputShapes(command);
    return command;
  }

  void AddInputShapes(CLI::App* command) {
    command
        ->add_option("--input-shapes", options_.input_shapes,
                     "Such as \"data:[1,3,224,224]\" or data:1x3x224x224; may be repeated")
        ->multi_option_policy(CLI::MultiOptionPolicy::Join);
  }

  void AddModel(CLI::App* command) {
    command->add_option("MODEL", options_.model, "An ONNX file");
    command->add_option("--conv2d", options_.conv2d,
                        "One conv in place of a model: c=64,h=56,w=56,k=64,kernel=3x3,pad=1");
  }

  CLI::Option* AddRecords(CLI::App* command) {
    return command->add_option("--tuning-records", options_.tuning_records,
                               "A SQLite log or a JSON export (default: hone.db)");
  }

  CLI::Option* AddBorrowing(CLI::App* command) {
    return command->add_option("--records-from", options_.records_from,
                               "Use the schedules of this other key or device class");
  }

  void AddOptionalRecords(CLI::App* command) {
    command->add_flag("--no-records", options_.no_records, "Use the default schedules")
        ->excludes(AddRecords(command))
        ->excludes(AddBorrowing(command));
  }

  void AddTune() {
    CLI::App* command =
        AddModelCommand("tune", "Search for fast schedules here, or on a server's device", Tune);
    AddModel(command);
    AddRecords(command);
    command->add_option("-o,--output", options_.output,
                        "Merge the best records into this JSON export");
    command->add_option("--time-budget", options_.time_budget, "Such as 30s or 10m (default: 60s)");
    command->add_option("--trials", options_.trials, "Trials in all; lifts the default time limit")
        ->check(From1To(INT32_MAX));
    command->add_flag("--detach", options_.detach, "Print the job's id and leave it to the server");
    command->add_option("--priority", options_.priority,
                        "Higher goes first on a server (default: 0)");
  }

  void AddCompile() {
    CLI::App* command =
        AddModelCommand("compile", "Build a library with the best schedules on record", Compile);
    AddModel(command);
    AddOptionalRecords(command);
    command->add_option("-o,--output", options_.output,
                        "A .so, or a .tar that adds headers (default: module.tar)");
    command->add_flag("--require-tuned", options_.require_tuned, "Fail if any layer has no record");
    command->add_option("-f,--output-format", options_.output_format, "so");
    command->add_option("--module-name", options_.module_name,
                        "The prefix of the module's symbols (default: model)");
    command->add_option("--cross-compiler", options_.cross_compiler,
                        "The C compiler that builds the module");
    dump_code_ = command
                     ->add_option("--dump-code", dump_kinds_,
                                  "Write graph, source or all (the default) to OUTPUT.dump/")
                     ->expected(0, 1);
  }

  void AddImageFlags(CLI::App* command) {
    command->add_option("--mean", options_.mean,
                        "An image's pixels, 0 to 255, become (pixel - mean) * scale. One number, "
                        "or one for each channel in the model's order (default: 0)");
    CLI::Option* scale =
        command->add_option("--scale", options_.scale, "Such as 1/255 (default: 1)");
    command->add_option("--std", options_.deviation, "In place of --scale: (pixel - mean) / std")
        ->excludes(scale);
    command->add_flag("--bgr", options_.bgr, "The model takes blue, green, red");
  }

  void AddQuantize() {
    CLI::App* command =
        AddCommand(&app_, "quantize", "Calibrate a float32 model, and write it in int8", Quantize);
    command->add_option("MODEL", options_.model, "An ONNX file")->required();
    command
        ->add_option("--calibration", options_.calibration,
                     "Samples: an .npz of stacked inputs, or a folder of images")
        ->required();
    command->add_option("-o,--output", options_.output, "The ONNX file to write")->required();
    command
        ->add_option("--method", options_.method,
                     "How to choose each tensor's range (default: minmax)")
        ->transform(CLI::IsMember({"minmax", "percentile", "entropy"}, [](std::string word) {
          std::erase(word, '-');
          return word;
        }));
    command
        ->add_option("--percentile", options_.percentile,
                     "The share of values to cover (default: 99.999)")
        ->check(CLI::Range(50.0, 100.0).description(""));
    command->add_flag("--per-tensor", options_.per_tensor,
                      "One scale for a layer's weights, not one for each filter");
    command
        ->add_option("--keep-float", options_.keep_float,
                     "A layer to leave in float; may be repeated")
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    command
        ->add_option("--keep-worst", options_.keep_worst,
                     "Leave this many more in float: those with the largest error")
        ->check(CLI::Range(0, INT32_MAX).description(""));
    AddInputShapes(command);
    AddImageFlags(command);
  }

  void AddRun() {
    constexpr int kMostRuns = 100'000'000;
    CLI::App* command = AddModelCommand("run", "Run, time, profile or check a module", Run);
    command->add_option("MODULE", options_.model, "A .so or .tar, or an ONNX file to compile first")
        ->required();
    AddOptionalRecords(command);
    command->add_option("-i,--inputs", options_.inputs, "An .npz, .npy, JPEG or PNG file");
    AddImageFlags(command);
    command->add_option("--fill-mode", options_.fill_mode, "For want of --inputs")
        ->check(CLI::IsMember({"zeros", "ones", "random"}));
    command->add_option("-o,--output,--outputs", options_.output,
                        "Write output_0, output_1, ... to this .npz");
    command
        ->add_option("--print-top", options_.print_top,
                     "Print this many largest values of each batch row of the first output")
        ->check(From1To(INT32_MAX));
    command->add_flag("--print-time", options_.print_time,
                      "Print the mean, median, max, min and std in ms");
    command->add_option("--repeat", options_.repeat, "How many times to measure (default: 10)")
        ->check(From1To(kMostRuns));
    command->add_option("--number", options_.number, "Runs in each measurement (default: 1)")
        ->check(From1To(kMostRuns));
    command->add_flag("--profile", options_.profile, "List each kernel's time, GFLOPS and share");
    command->add_option("--check", options_.check,
                        "Compare with the reference interpreter on this ONNX file");
  }

  void AddRecordsCommands() {
    CLI::App* records = app_.add_subcommand("records", "Export, import, merge or prune records")
                            ->require_subcommand(1);
    const auto add_files = [&](CLI::App* command) {
      command->add_option("FILES", options_.files, "Logs and exports")
          ->required()
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    };
    CLI::App* command = AddClientCommand("export", "Merge the best records into a JSON export",
                                         ExportRecords, records);
    AddRecords(command);
    AddDevice(command);
    command->add_option("-o,--output", options_.output, "The export")->required();
    command = AddClientCommand("import", "Add files' records to a log or a server", ImportRecords,
                               records);
    AddRecords(command);
    add_files(command);
    command = AddCommand(records, "merge", "Join logs or exports, and lose nothing", MergeRecords);
    add_files(command);
    command
        ->add_option("-o,--output", options_.output, "A log or an export, which keeps what it has")
        ->required();
    command = AddCommand(records, "prune",
                         "Remove old trials from a log, and keep its best records", PruneRecords);
    AddRecords(command);
    command->add_option("--older-than", options_.older_than, "Default: 30d");
  }

  void AddServe() {
    CLI::App* command = AddCommand(&app_, "serve", "Run a server for workers and jobs", Serve);
    command->add_option("--state", options_.state, "The folder for its log, key and admin.access")
        ->required();
    command->add_option("--listen", options_.listen, "Default: 127.0.0.1:9190");
    command->add_option("--advertise", options_.advertise, "The HOST:PORT to put in access files");
    command->add_option("--lease-timeout", options_.lease_timeout,
                        "A worker that is silent for this long is lost (default: 15s)");
  }

  void AddFarmCommands() {
    CLI::App* command =
        AddClientCommand("invite", "Write an access file for a worker or a person", Invite);
    command->add_option("NAME", options_.name, "To revoke it by")->required();
    command->add_option("--role", options_.role)
        ->required()
        ->check(CLI::IsMember({"worker", "viewer", "user", "admin"}));
    command->add_option("-o,--output", options_.output, "The access file")->required();
    AddClientCommand("revoke", "End an invitation at once", Revoke)
        ->add_option("NAME", options_.name)
        ->required();
    AddClientCommand("devices", "List a server's workers", Devices);
    AddClientCommand("jobs", "List a server's jobs", Jobs);
    command = AddClientCommand("watch", "Follow a job until it ends", Watch);
    command->add_option("JOB", options_.job)->required();
    command->add_option("-o,--output", options_.output,
                        "Then merge its best records into this JSON export");
    AddClientCommand("cancel", "End a job, and keep what it measured", Cancel)
        ->add_option("JOB", options_.job)
        ->required();
    command = AddClientCommand("doctor", "Check the compiler, the device and the server", Doctor);
    AddTarget(command);
    command->add_option("--launcher", options_.launcher, "As for hone-worker");
    command->add_option("--cross-compiler", options_.cross_compiler, "As for hone-worker");
  }

  CLI::App app_{"hone tunes and compiles convolutional networks for the machine that runs them.",
                "hone"};
  Options options_;
  Action action_ = nullptr;
  CLI::Option* dump_code_ = nullptr;
  std::string dump_kinds_;
};

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): any other is a bug.
  // libarchive drops names that the locale cannot hold.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  // A limit on file size is then an error that can be reported, as a full disk is.
  std::signal(SIGXFSZ, SIG_IGN);
  return hone::CommandLine().Execute(argc, argv);
}
