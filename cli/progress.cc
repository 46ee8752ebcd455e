#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/status.h"
#include "cli/print.h"

namespace hone {
namespace {

using Row = proto::Progress::Task;

std::string StatusLine(const proto::Progress& progress) {
  std::string line =
      fmt::format("{} ({:.0f} a second), convs {:.3f} ms", Count(progress.trials(), "trial"),
                  progress.trials_per_second(), progress.estimated_ms());
  if (progress.workers() > 1) line += ", " + Count(progress.workers(), "worker");
  if (progress.state() == proto::Progress::CLOSING) line += ", comparing whole models";
  if (progress.time_budget_seconds() == 0) return line;
  return fmt::format("{}, {:.0f} s left", line,
                     std::max(0.0, progress.time_budget_seconds() - progress.elapsed_seconds()));
}

Table TaskTable(const std::vector<Row>& tasks) {
  Table table({">GFLOPS", ">ms", ">gain", ">layers", ">trials", "task"});
  for (const Row& task : tasks) {
    const bool timed = task.ms() > 0;
    table.Add({timed ? fmt::format("{:.1f}", task.gflops()) : "-",
               timed ? fmt::format("{:.4f}", task.ms()) : "-",
               timed ? fmt::format("{:.2f}x", task.gain()) : "-", std::to_string(task.layers()),
               std::to_string(task.trials()), task.spec()});
  }
  return table;
}

void Write(const std::string& text) { std::fputs(text.c_str(), stderr); }

std::string Erase(int lines) { return lines == 0 ? "" : fmt::format("\x1b[{}F\x1b[J", lines); }

bool IsTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && kind != nullptr && std::string_view(kind) != "dumb";
}

}  // namespace

ProgressView::ProgressView() : terminal_(IsTerminal()) {}

ProgressView::~ProgressView() { Write(Erase(lines_drawn_)); }

void ProgressView::Say(const std::string& text) {
  Write(Erase(std::exchange(lines_drawn_, 0)));
  Notice(text);
}

void ProgressView::Show(const proto::Progress& progress) {
  // A note's figures may change while its cause stays. A job in this process has no device to wait
  // for.
  if (progress.has_note() && !last_.has_note() && !progress.owner().empty()) Say(progress.note());
  if (progress.tasks_size() == 0) {
    last_ = progress;
    return;
  }
  if (last_.tasks_size() != progress.tasks_size()) {
    Say(fmt::format("tuning {} on {}{}{}", Count(progress.tasks_size(), "task"),
                    progress.on_gpu() ? "" : Count(progress.threads(), "thread") + " of ",
                    progress.device_class(),
                    progress.earlier_trials() > 0
                        ? ", going on from " + Count(progress.earlier_trials(), "earlier trial")
                        : ""));
    last_ = progress;
  }
  if (terminal_) {
    Redraw(progress);
  } else {
    Append(progress);
  }
  last_ = progress;
}

void ProgressView::Redraw(const proto::Progress& progress) {
  winsize size = {};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0)
    size = {24, 80, 0, 0};
  std::vector<Row> tasks(progress.tasks().begin(), progress.tasks().end());
  // A table taller than the screen cannot be redrawn, so it keeps the tasks that take most time.
  if (const size_t room = std::max(1, size.ws_row - 4); tasks.size() > room) {
    std::ranges::stable_sort(tasks, std::greater(),
                             [](const Row& task) { return task.ms() * task.layers(); });
    tasks.resize(room);
  }
  std::vector<std::string> lines = TaskTable(tasks).Lines();
  lines.push_back(StatusLine(progress));
  std::string text = Erase(lines_drawn_);
  for (const std::string& line : lines) text += Printable(line).substr(0, size.ws_col - 1) + "\n";
  Write(text);
  lines_drawn_ = static_cast<int>(lines.size());
}

void ProgressView::Append(const proto::Progress& progress) {
  constexpr double kQuietSeconds = 5;
  std::vector<std::string> news;
  for (int index = 0; index < progress.tasks_size(); ++index) {
    const Row& task = progress.tasks(index);
    if (task.schedule() == last_.tasks(index).schedule()) continue;
    news.push_back(fmt::format("; task {}/{} at {:.1f} GFLOPS: {}", index + 1,
                               progress.tasks_size(), task.gflops(), Printable(task.spec())));
  }
  const bool closing_began =
      progress.state() == proto::Progress::CLOSING && last_.state() != progress.state();
  if (news.empty() && !closing_began &&
      progress.elapsed_seconds() < last_line_seconds_ + kQuietSeconds)
    return;
  last_line_seconds_ = progress.elapsed_seconds();
  Write(fmt::format("[{:5.1f} s] {}{}\n", progress.elapsed_seconds(), StatusLine(progress),
                    fmt::join(news, "")));
}

void PrintSummary(const proto::Progress& progress) {
  TaskTable({progress.tasks().begin(), progress.tasks().end()}).Print();
  fmt::print("{} in {:.1f} s ({:.1f} a second while searching), {} failed.\n",
             Count(progress.trials(), "trial"), progress.elapsed_seconds(),
             progress.trials_per_second(), progress.failed_trials());
  if (progress.has_tuned_ms()) {
    fmt::print("The whole model takes {:.3f} ms tuned and {:.3f} ms untuned ({:.2f}x).\n",
               progress.tuned_ms(), progress.default_ms(),
               progress.default_ms() / progress.tuned_ms());
  } else {
    fmt::print("The convs take an estimated {:.3f} ms. There was no whole-model duel.\n",
               progress.estimated_ms());
  }
  if (progress.state() != proto::Progress::FINISHED) return;
  fmt::print(
      "{}\n",
      progress.still_improving()
          ? "Tuning was still improving, or had barely begun; the same command goes on from here."
          : "Tuning had stopped improving.");
}

}  // namespace hone
